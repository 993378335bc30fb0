"""The tables of docs/results.md: how well `anomaly` forecasts real records, beside its rivals.

    python benchmarks/accuracy.py DATA [--only PART] [--skip PART] [--rivals FILE]

DATA is a folder with the files that docs/results.md lists. `pip install ".[rivals]"` brings the
rivals, and Chronos-2 then downloads its weights. A rival that is missing shows as not run.
"""

import argparse
from inspect import getdoc
from pathlib import Path

import contests
import experiments
import records
from reporting import paragraph
from threadpoolctl import threadpool_limits


def unseen(data, method="anomaly"):
    """Records that were set aside

    They were not scored while the present method was designed, though those of the first table
    were in view for its predecessor.
    """
    experiments.against_references(data, records.FURTHER_CASES, method)
    experiments.against_references(data, records.FRESH_CASES, method)
    paragraph("CO2 in NOAA's marine boundary layer, scored as Mauna Loa is, in ppm:")
    contests.co2_elsewhere(data, method)


# A part's docstring is its heading and caption.
PARTS = {
    part.__name__: part
    for part in (
        contests.co2,
        contests.enso,
        contests.fields,
        contests.bands,
        experiments.odds,
        contests.scenario,
        contests.pathways,
        experiments.references,
        experiments.paper,
        experiments.windows,
        experiments.ageing,
        experiments.coverage,
        experiments.predictor,
        experiments.noise,
        experiments.hole,
        unseen,
    )
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"The parts: {', '.join(PARTS)}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parts = {"action": "append", "choices": PARTS, "default": [], "metavar": "PART"}
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", help="print just this part; repeatable", **parts)
    parser.add_argument("--skip", help="leave this part out; repeatable", **parts)
    parser.add_argument(
        "--rivals",
        type=Path,
        metavar="FILE",
        help="read the rivals' figures and times from this JSON file, and add those that it lacks",
    )
    parser.add_argument("--every", type=int, default=5, help="months between the windows' starts")
    options = parser.parse_args()
    data = options.data.resolve()
    board = contests.Scoreboard(data, options.rivals)
    arguments = dict.fromkeys(contests.ENTRANTS, (board,)) | {"windows": (data, options.every)}
    with threadpool_limits(1):
        for name in options.only or PARTS:
            if name not in options.skip:
                paragraph(f"## {getdoc(PARTS[name])}")
                PARTS[name](*arguments.get(name, (data,)))


if __name__ == "__main__":
    main()
