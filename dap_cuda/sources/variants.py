"""Says which of the programs that were made from one literal a line is in."""

from dap_cuda.sources.patterns import WORD
from dap_cuda.sources.programs import Program
from dap_cuda.sources.uses import Use

_MOST_VALUES = 3
_LONGEST_VALUE = 24


def variant_label(program: Program, use: Use, variants: list[Program], function: str) -> str:
    """Such as `T=float, N=4`. It leaves out what the name of the `function` already says."""
    literal = use.section.literal
    # Those that were built again are no news.
    variants = list({each.original_name: each for each in variants}.values())
    others = [
        set(other.values())
        for variant in variants
        for other in variant.uses_of(literal)
        if other.section is use.section
        and (variant.original_name, other.placement.start)
        != (program.original_name, use.placement.start)
    ]
    values = [each for each in dict.fromkeys(use.values()) if _is_telling(*each, function)]
    values.sort(key=lambda each: all(each in other for other in others))
    shown = values[:_MOST_VALUES]
    parts = [f"{name}={value}" if name else value for name, value in shown]
    # A twin has the same values, so it must differ in text that is not the literal's.
    twins = [
        variant
        for variant in variants
        if variant.original_name != program.original_name
        and variant.compiled.kernel_names == program.compiled.kernel_names
        and any(set(shown) <= set(other.values()) for other in variant.uses_of(literal))
    ]
    if twins:
        number = [each.original_name for each in variants].index(program.original_name) + 1
        parts.append(_difference(program, twins) or f"variant {number}")
    return ", ".join(parts)


def _is_telling(name: str, value: str, function: str) -> bool:
    is_placeholder = value.startswith(("%", "$", "{", "@")) or value == name
    is_short = 0 < len(value) <= _LONGEST_VALUE and "\n" not in value
    return is_short and not is_placeholder and value not in WORD.findall(function)


def _difference(program: Program, twins: list[Program]) -> str:
    """The words of its own in the first row that no twin has, as `float` in `typedef float T;`."""
    rows = program.compiled.rows
    for index, row in enumerate(rows):
        if not any(row in twin.compiled.rows_with for twin in twins):
            beside = " ".join(
                each for twin in twins for each in twin.compiled.rows[index : index + 1]
            )
            own = [word for word in WORD.findall(row) if word not in WORD.findall(beside)]
            return " ".join(own[:_MOST_VALUES])[:_LONGEST_VALUE]
    return ""
