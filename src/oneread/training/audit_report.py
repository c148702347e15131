"""The audits' findings as plain text."""

from collections.abc import Sequence
from typing import Any

from .data.spec import DataSpec
from .tabular.origin import Tally


def render(facts: dict[str, Any], spec: DataSpec) -> str:
    references = ", ".join(f"{name} {rmse:.3f}" for name, rmse in facts["references"].items())
    unshared = [name for name in spec.sensors if name not in spec.shared]
    sizes = ("sessions", "rows", "windows")
    sections = [
        "The data is simulated." if spec.simulated else "",
        _table(
            ["split", *sizes],
            [[name, *(f"{part[s]:,}" for s in sizes)] for name, part in facts["splits"].items()],
        ),
        "No window crosses a session, no group or recording is in two splits, and the normalizer\n"
        "equals a refit on train alone.",
        f"The target is declared to have {len(spec.shared)} of {len(spec.sensors)} sensors"
        + (f"; * marks the {len(unshared)} that it lacks." if unshared else "."),
        _table(
            ["channel", "mean", "SD", "absent", "val", "test", *facts["references"], ""],
            [_channel(name, channel) for name, channel in facts["channels"].items()],
        ),
        "val, test: the mean and SD refitted on that split, in train z units.\n"
        f"{', '.join(facts['references'])}: the channel's share of that reference's squared error.",
        f"RMSE to beat on val, in train z units: {references}.",
        "\n".join(f"{count:>11,}  {Tally[what]}" for what, count in facts["reading"].items()),
    ]
    return "\n\n".join(section for section in sections if section)


def _channel(name: str, channel: dict[str, Any]) -> list[str]:
    refits = [channel["refit"].get(split) for split in ("val", "test")]
    shares = [f"{share:.0%}" for share in channel.get("error_share", {}).values()]
    return [
        name if channel["shared"] else f"{name} *",
        f"{channel['mean']:.4g}",
        f"{channel['sd']:.3g}",
        f"{channel['missing']:.0%}",
        *(f"{refit['mean']:+.2f} {refit['sd']:.2f}" if refit else "--" for refit in refits),
        *(shares or ["", "", ""]),
        "slow" if channel.get("slow") else "" if shares else "action",
    ]


def _table(header: list[str], rows: Sequence[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in (header, *rows)
    )


def resolution(runs: int) -> str:
    """How little a paired test over this many target runs can show."""
    if runs < 2:
        return (
            "One target run allows no test between models: a difference on it describes that run "
            "only."
        )
    # Imported here because `check` has no other use for scipy, which is slow to load.
    from scipy.stats import t

    floor = 2.0 ** (1 - runs)
    effect = (t.ppf(0.975, runs - 1) + t.ppf(0.8, runs - 1)) / runs**0.5
    least = f"p = {floor:.2g}" if floor >= 1e-4 else "a p under 0.0001"
    verdict = ", so no difference can reach 0.05" if floor > 0.05 else ""
    return (
        f"With {runs} target runs, a model that wins on every one gets {least} from the exact "
        f"two-sided sign-flip test{verdict}. A paired t-test finds a difference four times in five "
        f"only if it is about {effect:.2g} times the SD of the per-run differences, or more if the "
        "runs are not independent."
    )
