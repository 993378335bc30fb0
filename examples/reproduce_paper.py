"""The paper's experiment on NASA's OCO-2 record. It downloads 8.4 GB, so see docs/data.md first.

    python examples/reproduce_paper.py [LAST_DAY]

With the paper's last day, 2021-10-30, the summary shows its published figures beside ours.
"""

import sys

import co2_opinf

result = co2_opinf.run_experiment(end=sys.argv[1] if len(sys.argv) > 1 else None)
print(result)
print("Saved", result.save("results/paper"))
