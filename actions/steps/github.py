"""The little of GitHub's REST API that the report needs: pages, rate limits and downloads."""

import json
import re
import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from suffice.system.errors import UsageError

ATTEMPTS, LONGEST_WAIT, MAX_BYTES = 5, 3700, 2**29


class Gone(UsageError):
    """It has expired, or was deleted."""


class GitHub:
    def __init__(self, api, repository, token):
        self.api, self.token = api.rstrip("/"), token
        self.repository = f"{self.api}/repos/{repository}"

    def request(self, url, body=None):
        """The answer's bytes and headers. A write is repeated only where it was surely refused."""
        if not url.startswith(f"{self.api}/"):
            raise UsageError(f"GitHub's answer points outside {self.api}")
        data = None if body is None else json.dumps(body).encode()
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        request = Request(url, data, headers | {"Content-Type": "application/json"})
        # A download is redirected to another host, which must not get the token.
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        for attempt in range(ATTEMPTS):
            try:
                with urlopen(request, timeout=60) as answer:
                    return answer.read(MAX_BYTES), answer.headers
            except HTTPError as error:
                status, said = error.code, error.read(1000).decode("utf-8", "replace")
                cause, wait = f"{status} {said}", _limit_wait(error, said, attempt)
            except (OSError, HTTPException) as error:
                status, cause, wait = 500, str(error), None
            if wait is None and status >= 500 and body is None:
                wait = 2**attempt
            if wait is None or wait > LONGEST_WAIT or attempt == ATTEMPTS - 1:
                break
            print(f"GitHub answered {status}; waiting {wait:.0f} s", flush=True)
            time.sleep(wait)
        raise (Gone if status in (404, 410) else UsageError)(
            f"GitHub refused {url.removeprefix(self.api)}: {cause}",
            "The job needs `actions: read` and `issues: write`.",
        )

    def pages(self, path):
        url = f"{self.repository}/{path}"
        while url:
            data, headers = self.request(url)
            yield json.loads(data)
            link = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            url = link and link[1]

    def get(self, path):
        return self.request(f"{self.repository}/{path}")[0]

    def post(self, path, **body):
        return json.loads(self.request(f"{self.repository}/{path}", body)[0])


def _limit_wait(error, said, attempt):
    """Seconds to wait, by GitHub's rules for its two rate limits; None if it is neither."""
    headers = error.headers
    if error.code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return max(0, int(headers.get("x-ratelimit-reset", 0)) - time.time()) + 1
    return 60 * 2**attempt if error.code == 429 or "rate limit" in said.lower() else None
