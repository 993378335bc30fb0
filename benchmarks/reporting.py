"""Markdown for the benchmarks' figures."""


def table(*rows):
    """Print rows, of which the first is the header."""
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def paragraph(text):
    print(text, end="\n\n", flush=True)


def each(values, form=".2f"):
    return [format(value, form) for value in values]


def listed(values, form=".2f"):
    return ", ".join(each(values, form))
