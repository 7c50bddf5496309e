"""Line ends. A browser saves every one as CRLF, so text that only differs in them was not edited."""


def unified(text: str) -> str:
    """`text` with every line end as LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
