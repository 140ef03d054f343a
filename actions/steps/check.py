"""The check action: `suffice audit check`, with a summary and annotations."""

from glob import glob

import msgspec
import runner

from suffice.model.audit import Checked
from suffice.render.audit import account, check_blocks, document, missed


def files(name):
    """A pattern that matches nothing is passed on, to be named as missing."""
    found = (sorted(glob(line, recursive=True)) or [line] for line in runner.lines(name))
    return [f"--{name}={path}" for paths in found for path in paths]


def check():
    flags = [*runner.option("plan"), *files("junit"), *files("baseline")]
    flags += [f"--{n}={line}" for n in ("compare", "may-be-absent") for line in runner.lines(n)]
    done = runner.suffice("audit", "check", "--json", *flags, capture=True)
    if not done.stdout:
        runner.output(audit="failed")
        runner.annotate("error", "the audit could not be done; see the log")
        return done.returncode
    checked = msgspec.json.decode(done.stdout, type=Checked)
    runner.summary(document(check_blocks(checked), "markdown"))
    runner.output(audit=checked.plan.verdict)
    for message in [account(checked.plan), *missed(checked.plan.misses)][: runner.SHOWN]:
        runner.annotate("error" if done.returncode else "notice", message)
    return done.returncode


if __name__ == "__main__":
    runner.main(check)
