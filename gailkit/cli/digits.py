"""Returns with enough digits, whether they lie in 0 to 1 or in the thousands."""

import math


def decimals_for(value: float | None) -> int:
    """How many decimals show three digits of a return, and at least one."""
    return min(8, max(1, 2 - math.floor(math.log10(abs(value))))) if value and math.isfinite(value) else 1


def shown(value: float | None, decimals: int | None = None) -> str:
    return "unknown" if value is None or math.isnan(value) else f"{value:.{decimals or decimals_for(value)}f}"
