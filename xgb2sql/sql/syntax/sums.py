"""Add up many terms, in a shape that the engine can parse and run."""

TERMS_PER_GROUP = 20  # a longer a + b + c + ... overflows engines' stacks from 200 terms on


def total(start: str, terms: list[str], indent: str = "    ") -> str:
    """The sum, with each term on a line of its own."""
    return f"\n{indent}+ ".join([start, *_grouped(terms, indent)])


def inline_total(terms: list[str]) -> str:
    while len(terms) > TERMS_PER_GROUP:
        terms = [f"({' + '.join(group)})" for group in _chunks(terms, TERMS_PER_GROUP)]
    return " + ".join(terms)


def _grouped(terms: list[str], indent: str) -> list[str]:
    size = 1
    while len(terms) > size * TERMS_PER_GROUP:
        size *= TERMS_PER_GROUP
    if size == 1:
        return terms
    inner = indent + "  "
    sums = (f"\n{inner}+ ".join(_grouped(group, inner)) for group in _chunks(terms, size))
    return [f"(\n{inner}{text}\n{indent})" for text in sums]


def _chunks(terms: list[str], size: int) -> list[list[str]]:
    return [terms[start : start + size] for start in range(0, len(terms), size)]
