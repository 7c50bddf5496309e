"""Characters that make a text read differently to an approver than to a compiler or a model."""

import re

_SUBDIVISION_FLAG = "\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,7}\U000e007f"
_TAGS = "[\U000e0000-\U000e007f]"
# Emoji and joined scripts use up to three of these in a row. A longer run carries data.
_INVISIBLE_RUN = "[\u200b-\u200d\u2060-\u2064\ufeff\ufe00-\ufe0f\U000e0100-\U000e01ef]{8}"
# A control that turns the direction to right-to-left has no honest use on a line with no such letter. An override
# has none in front of Latin letters, which it shows backwards.
_RIGHT_TO_LEFT_CONTROL = "[\u202b\u202e\u2067]"
_RIGHT_TO_LEFT_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_REVERSED_LATIN = "\u202e[^\u202c\u202e\nA-Za-z]*+[A-Za-z]"
_TRANSLATIONS = (".po", ".ftl", ".xlf", ".xliff")  # Their controls act on text that is filled in later.
# How the UTF-8 of each of those invisible characters begins.
_LEADS = rb"\xe2\x80[\x8b-\x8d\xab\xae]|\xe2\x81[\xa0-\xa7]|\xef\xb8|\xef\xbb\xbf|\xf3\xa0"


def hides_text(content: bytes, path: str) -> bool:
    if content.isascii() or not re.search(_LEADS, content):
        return False
    text = re.sub(_SUBDIVISION_FLAG, "", content.decode(errors="replace"))
    if re.search(f"{_TAGS}|{_INVISIBLE_RUN}|{_REVERSED_LATIN}", text):
        return True
    if path.endswith(_TRANSLATIONS):
        return False
    turned = re.finditer(f"(?m)^.*?{_RIGHT_TO_LEFT_CONTROL}.*", text)
    return any(not re.search(_RIGHT_TO_LEFT_LETTER, line[0]) for line in turned)
