"""The gate's limits. Text past one is refused, never cut."""

TITLE_WIDTH_MAX = 255  # Gitea silently shortens a wider title.
TEXT_BYTES_MAX = 1024 * 1024  # Gitea stores twice this, which leaves room for the text around ours.

# Past these an approver must allow the finding by name.
FILE_BYTES_MAX = 50 * 1024 * 1024
MENTIONS_MAX = 5
CLOSED_ISSUES_MAX = 10

# How many issues or rules one public message names. The rest are counted, so that receipts stay small.
NAMED_IN_MESSAGE_MAX = 10

# A shorter credential cannot be told from ordinary words.
CREDENTIAL_CHARACTERS_MIN = 8
