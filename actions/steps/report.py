"""The report action: gather recent packets, add them up, and tell of it in issues."""

import io
import os
import zipfile
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import msgspec
import runner
from github import MAX_BYTES, GitHub, Gone

from suffice.audit.report import Report
from suffice.packet import digest
from suffice.render.audit import Block, document, missed, report_blocks
from suffice.render.escape import markdown, one_line

TITLE, MARK = "Suffice: how test selection is doing", "<!-- suffice report -->"
MAX_BODY, NEW_ISSUES = 60_000, 20  # GitHub takes 65,536 characters; further misses wait a turn
ADVICE = (
    "The plan for this change left out these tests, and they failed in a full run.",
    "`suffice why TEST` shows what Suffice knew. Declare what it cannot see under "
    "[[selection.edges]], or list the test in always_run.",
)


def recent_artifacts(github, since, prefix):
    """Not those of forks, whose authors could write anything into them."""
    for page in github.pages("actions/artifacts?per_page=100"):
        recent = [a for a in page["artifacts"] if datetime.fromisoformat(a["created_at"]) >= since]
        for artifact in recent:
            run = artifact.get("workflow_run") or {}
            is_ours = run.get("head_repository_id") == run.get("repository_id")
            if is_ours and artifact["name"].startswith(prefix) and not artifact["expired"]:
                yield artifact["id"]
        if not recent:  # the list is newest first
            return


def gather(github, folder):
    """Unpack each artifact into a folder of its own, and return what went wrong."""
    since = datetime.now(UTC) - timedelta(days=min(runner.number("days"), 10_000))
    problems = []
    for number in dict.fromkeys(recent_artifacts(github, since, runner.given("prefix"))):
        try:
            data = github.get(f"actions/artifacts/{number}/zip")
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
                archive.extractall(folder / f"artifact-{number}")
        except Gone:
            continue
        except (zipfile.BadZipFile, zlib.error, ValueError, OSError, RuntimeError) as error:
            problems.append(f"artifact {number}: {error}")
    return problems


def publish(github, report, text):
    """Issues are found again by their label and a mark in their text, whether open or closed."""
    label = runner.given("label")
    pages = github.pages(f"issues?state=all&labels={quote(label)}&per_page=100")
    issues = [issue for page in pages for issue in page if "pull_request" not in issue]

    def find(mark):
        return next((issue for issue in issues if mark in (issue["body"] or "")), None)

    def open_issue(title, mark, body):
        return github.post("issues", title=title, body=f"{mark}\n{body[:MAX_BODY]}", labels=[label])

    misses = [one for one in report.incidents if one.verdict == "miss"]
    marks = {f"<!-- suffice miss {digest(one.key.encode())[:24]} -->": one for one in misses}
    for mark, one in [pair for pair in marks.items() if not find(pair[0])][:NEW_ISSUES]:
        block = Block(f"{one.title}, in {', '.join(one.jobs)}", ADVICE, items=missed(one.misses))
        title = f"Suffice missed a test in {one_line(one.title, 150)}"
        open_issue(title, mark, document([block], "markdown"))
    home = find(MARK) or open_issue(TITLE, MARK, "Each report is a comment on this issue.")
    github.post(f"issues/{home['number']}/comments", body=text[:MAX_BODY])
    return home["number"]


def main():
    env = os.environ
    github = GitHub(env["GITHUB_API_URL"], env["GITHUB_REPOSITORY"], runner.given("token"))
    with TemporaryDirectory(dir=env["RUNNER_TEMP"]) as scratch:
        problems = gather(github, Path(scratch))
        for problem in problems[: runner.SHOWN]:
            runner.annotate("error", problem)
        if not (problems or os.listdir(scratch)):
            runner.summary(f"No recent artifact is named {markdown(runner.given('prefix'))}\\*.")
            return 0
        done = runner.suffice("audit", "report", "--json", "--dir", scratch, capture=True)
    if not done.stdout:
        return done.returncode
    report = msgspec.json.decode(done.stdout, type=Report)
    report = msgspec.structs.replace(report, unreadable=(*report.unreadable, *problems))
    text = document(report_blocks(report), "markdown")
    runner.summary(text[: 4 * MAX_BODY])
    runner.output(misses=sum(one.verdict == "miss" for one in report.incidents))
    runner.output(issue=publish(github, report, text))
    return done.returncode or (2 if problems else 0)


if __name__ == "__main__":
    runner.main(main)
