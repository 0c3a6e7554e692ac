"""Add up many terms, in a shape that the engine can parse and run."""

TERMS_PER_GROUP = 20  # a longer a + b + c + ... overflows engines' stacks from 200 terms on


def total(start: str, terms: list[str], indent: str = "    ") -> str:
    """The sum, with each term on a line of its own."""
    return f"\n{indent}+ ".join([start, *_grouped(terms, indent)])


def spark_total(start: str, terms: list[str], compiled: bool) -> str:
    """Spark generates no Java for ARRAY_SORT or for what it holds, which is interpreted.

    Even around the start alone, it keeps Spark from trying the whole stage as one Java method,
    which trees overflow. The rest then becomes many small methods.
    """
    apart = "ARRAY_SORT(ARRAY({}))[0]".format
    if not terms:
        return start
    return total(apart(start), terms) if compiled else apart(total(start, terms))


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
