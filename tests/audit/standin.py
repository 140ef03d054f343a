"""Stand-ins for GitHub: a runner for composite actions, and its REST API on loopback."""

import io
import json
import re
import shutil
import subprocess
import sys
import time
import zipfile
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import yaml

ROOT = Path(__file__).resolve().parents[2]
TOKEN = "stand-in-token"


class Runner:
    """Each job gets a fresh shallow clone; only the cache outlives it."""

    def __init__(self, origin, home):
        self.origin, self.home, self.runs = origin, home, 0
        self.cache = {}  # key: (ref, folder), oldest first
        self.env = {"GITHUB_REPOSITORY": "o/r", "RUNNER_OS": "Linux", "RUNNER_ARCH": "X64"}

    def start(self, name, event, commit, ref="refs/heads/main"):
        self.runs += 1
        self.temp, self.workspace = self.home / f"temp{self.runs}", self.home / f"work{self.runs}"
        self.temp.mkdir()
        event = {"repository": {"default_branch": "main"}, **event}
        (self.temp / "event.json").write_text(json.dumps(event))
        self.env |= {
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_REF": ref,
            "GITHUB_SHA": commit,
            "GITHUB_RUN_ID": str(self.runs),
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_WORKSPACE": str(self.workspace),
            "RUNNER_TEMP": str(self.temp),
        }
        self.origin.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.origin.git("init", "-q", self.workspace)
        for args in (
            ("remote", "add", "origin", self.origin.path.as_uri()),
            ("fetch", "-q", "--depth=1", "origin", commit),
            ("checkout", "-q", commit),
        ):
            self.origin.git("-C", self.workspace, *args)
        return self

    def use(self, folder, until=None, **given):
        action = yaml.safe_load((ROOT / folder / "action.yml").read_text(encoding="utf-8"))
        given = {name.replace("_", "-"): str(value) for name, value in given.items()}
        assert given.keys() <= action["inputs"].keys()
        self.context = {"github.token": TOKEN}
        for name, about in action["inputs"].items():
            value = sys.executable if name == "python" else self.fill(about.get("default", ""))
            self.context[f"inputs.{name}"] = given.get(name, value)
        self.result = result = SimpleNamespace(code=0, log="", summary="")
        for step in action["runs"]["steps"]:
            if self.wanted(step):
                outputs = self.cached(step) if "uses" in step else self.shell(step, ROOT / folder)
                self.context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs}
            if until and step.get("id") == until:
                return {key.rpartition(".")[2]: value for key, value in self.context.items()}
        result.outputs = {name: self.fill(o["value"]) for name, o in action["outputs"].items()}
        live = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", result.log)
        result.annotations = re.findall(r"(?m)^\s*::.*", live)
        return result

    def fill(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.context.get(match[1], ""), text)

    def wanted(self, step):
        if "if" not in step:
            return self.result.code == 0
        name, value = re.fullmatch(
            r"\$\{\{ !cancelled\(\) && (\S+) == '(.*)' \}\}", step["if"]
        ).groups()
        return self.context.get(name) == value

    def shell(self, step, action):
        assert step["shell"] == "bash" and "${{" not in step["run"]
        outputs, summary = self.temp / "outputs", self.temp / "summary"
        env = self.origin.env | self.env | {k: self.fill(v) for k, v in step["env"].items()}
        env |= {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(summary)}
        for file in (outputs, summary):
            file.write_text("")
        done = subprocess.run(
            [shutil.which("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.workspace / self.fill(step.get("working-directory", ".")),
            env=env | {"GITHUB_ACTION_PATH": str(action)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
        )
        print(done.stdout)
        self.result.code = self.result.code or done.returncode
        self.result.log += done.stdout
        self.result.summary += summary.read_text(encoding="utf-8")
        pattern = r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$"
        found = re.findall(pattern, outputs.read_text(encoding="utf-8"))
        return [(name, short or long) for name, short, _, long in found]

    def cached(self, step):
        """An entry never changes. A run sees its own ref's entries first, then the default's."""
        given = {name: self.fill(value) for name, value in step["with"].items()}
        path, ref = self.workspace / given["path"], self.env["GITHUB_REF"]
        if step["uses"].startswith("actions/cache/save@"):
            assert given["key"] not in self.cache and "," not in given["key"]
            self.cache[given["key"]] = ref, shutil.copytree(path, self.temp / "saved")
            return []
        assert step["uses"].startswith("actions/cache/restore@")
        for scope in (ref, "refs/heads/main"):
            for prefix in [given["key"], *given["restore-keys"].splitlines()]:
                for key, (owner, folder) in reversed(self.cache.items()):
                    if owner == scope and key.startswith(prefix):
                        shutil.copytree(folder, path, dirs_exist_ok=True)
                        return [("cache-matched-key", key)]
        return []


class Api(HTTPServer):
    """Pages hold two items. `limits` says which requests, by number, meet which rate limit."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.artifacts, self.blobs, self.issues, self.comments = [], {}, [], []
        self.limits, self.requests, self.closed_until, self.faults = {}, 0, 0, []

    def upload(self, name, folder, fork=False, **more):
        data, number = io.BytesIO(), len(self.artifacts) + 1
        with zipfile.ZipFile(data, "w") as archive:
            for file in Path(folder).rglob("*"):
                archive.write(file, file.relative_to(folder))
        self.blobs[number] = data.getvalue()
        about = {
            "id": number,
            "name": name,
            "expired": False,
            "created_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "workflow_run": {"id": number, "repository_id": 1, "head_repository_id": 1 + fork},
        }
        self.artifacts.insert(0, about | more)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def answer(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"content_length": len(data)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def refused(self):
        api = self.server
        api.requests += 1
        if time.time() < api.closed_until:
            api.faults.append("a request came before the limit was lifted")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401, {"message": "Bad credentials"})
        elif api.limits.get(api.requests) == "primary":
            api.closed_until = reset = int(time.time()) + 1
            limit = {"x_ratelimit_remaining": 0, "x_ratelimit_reset": reset}
            self.answer(403, {"message": "API rate limit exceeded"}, **limit)
        elif api.limits.get(api.requests) == "secondary":
            api.closed_until = time.time() + 1
            self.answer(429, {"message": "a secondary rate limit"}, retry_after=1)
        else:
            return False
        return True

    def page(self, items, wrap):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        page = int(query.get("page", 1))
        following = f"{self.server.url}{url.path}?{urlencode(query | {'page': page + 1})}"
        link = {"link": f'<{following}>; rel="next"'} if len(items) > 2 * page else {}
        self.answer(200, wrap(items[2 * page - 2 : 2 * page]), **link)

    def do_GET(self):
        api, url = self.server, urlsplit(self.path)
        if url.path.startswith("/blob/"):
            if "Authorization" in self.headers:
                api.faults.append("the token was sent to the storage host")
            self.answer(200, api.blobs[int(url.path[6:])])
        elif self.refused():
            pass
        elif url.path == "/repos/o/r/actions/artifacts":
            self.page(api.artifacts, lambda a: {"total_count": len(api.artifacts), "artifacts": a})
        elif found := re.fullmatch(r"/repos/o/r/actions/artifacts/(\d+)/zip", url.path):
            status = 302 if int(found[1]) in api.blobs else 410
            self.answer(status, b"", location=f"{api.url}/blob/{found[1]}")
        else:
            assert url.path == "/repos/o/r/issues"
            query = dict(parse_qsl(url.query))
            issues = [i for i in api.issues if query.get("state", "open") in ("all", i["state"])]
            self.page([i for i in reversed(issues) if query["labels"] in i["labels"]], list)

    def do_POST(self):
        api, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.refused():
            return
        if self.path == "/repos/o/r/issues":
            api.issues.append(body | {"number": len(api.issues) + 1, "state": "open"})
            self.answer(201, api.issues[-1])
        else:
            number = re.fullmatch(r"/repos/o/r/issues/(\d+)/comments", self.path)[1]
            api.comments.append((int(number), body["body"]))
            self.answer(201, {"id": len(api.comments)})
