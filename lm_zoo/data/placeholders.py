"""Replace e-mail addresses, URLs, money amounts and phone numbers, so that a model cannot repeat them."""

import re

_AMOUNT = r"\d+(?:[.,]\d+)*(?:\s?(?:thousand|million|billion|[km])\b)?"
_PRIVATE = re.compile(
    rf"""
      (?P<url>\b(?:https?://|ftp://|www\.)[^\s<>"]*[^\s<>".,;:!?)\]'])
    | (?P<email>(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+)
    | (?P<money>(?:(?:\bUS)?[$€£¥]|\b(?:USD|EUR|GBP))\s?{_AMOUNT}
        | (?<![\w.,]){_AMOUNT}\s?(?:[$€£]|(?:USD|EUR|GBP|dollars|euros)\b))
    | (?P<phone>(?<![\w.])\+?\(?\d(?:[ .()-]{{0,2}}\d){{8,}})
    """,
    re.VERBOSE | re.IGNORECASE,
)


def with_placeholders(text: str) -> str:
    return _PRIVATE.sub(lambda match: f"<{match.lastgroup}>", text)
