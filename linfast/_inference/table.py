"""A summary as text and as HTML."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from linfast._inference.summary import Summary

FACTS = {
    "n_observations": "observations",
    "df_residual": "residual df",
    "n_groups": "clusters",
    "r_squared": "R²",
    "adjusted_r_squared": "adjusted R²",
    "pseudo_r_squared": "pseudo R²",
    "f_statistic": "F",
    "f_p_value": "p of F",
    "noise_variance": "noise variance",
    "noise_variance_ml": "ML noise variance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def _facts(summary: Summary) -> list[list[str]]:
    """Label, value, label, value."""
    values = {label: getattr(summary, name) for name, label in FACTS.items()}
    cells = [cell for label, value in values.items() if value is not None for cell in (label, f"{value:.7g}")]
    return [[*cells[start : start + 4], "", ""][:4] for start in range(0, len(cells), 4)]


def _terms(summary: Summary) -> list[list[str]]:
    tail = 50 * (1 - summary.level)
    lines = [["", "coef", "stderr", "t" if summary.use_t else "z", "p", f"{tail:.4g}%", f"{100 - tail:.4g}%"]]
    names = summary._row_labels()
    for i, (name, (lower, upper)) in enumerate(zip(names, summary.conf_int.reshape(-1, 2), strict=True)):
        figures = [
            f"{summary.stderr.flat[i]:.5g}",
            f"{summary.statistic.flat[i]:.3f}",
            f"{summary.p_value.flat[i]:.3g}",
        ]
        figures = ["aliased", "", "", "", ""] if summary.aliased.flat[i] else [*figures, f"{lower:.6g}", f"{upper:.6g}"]
        lines.append([name, f"{summary.coef.flat[i]:.6g}", *figures])
    return lines


def _title(summary: Summary, model: str) -> str:
    against = "" if summary.classes is None else ", each class against the first"
    return f"{model}, {summary.cov_type} standard errors{against}"


def _aligned(lines: list[list[str]], labels: tuple[int, ...]) -> list[str]:
    # A name's line breaks and escape codes are shown, not obeyed.
    lines = [[cell if cell.isprintable() else repr(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[j]) if j in labels else cell.rjust(widths[j]) for j, cell in enumerate(line)
        ).rstrip()
        for line in lines
    ]


def as_text(summary: Summary, model: str) -> str:
    parts = [
        [_title(summary, model)],
        _aligned(_facts(summary), (0, 2)),
        _aligned(_terms(summary), (0,)),
        summary.notes,
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _html_rows(lines: list[list[str]], tag: str = "td") -> str:
    return "".join("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) + "</tr>" for line in lines)


def as_html(summary: Summary, model: str) -> str:
    header, *terms = _terms(summary)
    return (
        f"<table><caption>{escape(_title(summary, model))}</caption>{_html_rows(_facts(summary))}</table>"
        f"<table><thead>{_html_rows([header], 'th')}</thead><tbody>{_html_rows(terms)}</tbody></table>"
        + "".join(f"<p>{escape(note)}</p>" for note in summary.notes)
    )
