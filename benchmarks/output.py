"""What a task that prints 1 GB costs in memory and on disk, with a pattern reading every line."""

from benchmarks import measuring

FLOOD = """
import sys
block = ("step 12345 lr 0.00030 grad_norm 1.2345 " + "x" * 60 + "\\n") * 10_000
for _ in range(1000):
    sys.stdout.write(block)
print("m0 1")
"""


def main(folder):
    task = {"train": "python flood.py", "evaluate": "echo m0 1 {root}"}
    task |= {"metrics": {"m0": r"m0 (\S+)"}}
    measuring.write_study(folder, "pass", 1, 1, task=task, code=["flood.py"])
    (folder / "flood.py").write_text(FLOOD)
    cost = measuring.oneread(folder, "search", watch=True)
    stored = sum(log.stat().st_size for log in folder.glob(".oneread/**/*.log"))
    print(
        f"1 GB of output: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB of memory in the largest "
        f"process, {stored / 1e6:.0f} MB stored"
    )
