"""Ways of asking the sidecar that several tests share."""

from urllib.parse import quote


def path(run, rest=""):
    return f"/v1/runs/{quote(run.name, safe='')}{rest}"


def read(http, url, **query):
    response = http.get(url, params=query)
    assert response.status_code == 200, response.text
    return response.json()


def pages(http, url, **query):
    """Return every page of a list."""
    found = [read(http, url, **query)]
    while token := found[-1]["next_page_token"]:
        found.append(read(http, url, **query, page_token=token))
    return found


def refusal(response):
    """Return an error's status, code and message, having checked its shape."""
    assert response.headers["content-type"] == "application/json"
    [(key, error)] = response.json().items()
    assert (key, list(error)) == ("error", ["code", "message"])
    return response.status_code, error["code"], error["message"]
