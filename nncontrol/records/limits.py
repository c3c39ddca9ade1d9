"""Refusing a request that is too large, before any memory is taken for it."""


def check_size(size: float, what: str, limit: int, cure: str) -> None:
    if size > limit:
        raise ValueError(f"this asks for {size:,.0f} {what}, and the limit is {limit:,}; {cure}")
