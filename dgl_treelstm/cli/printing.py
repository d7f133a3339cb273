"""Users' text in a table stays one cell of text."""


def as_field(text: str) -> str:
    """Tabs, line ends and terminal controls are written as escapes."""
    return "".join(
        repr(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" or c in "\u2028\u2029" else c for c in text
    )
