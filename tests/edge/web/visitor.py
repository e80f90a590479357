"""A planner with no browser: it keeps its cookie, and sends a page's form as a browser would."""

import html
import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

from ruld.web.users import Users
from tests.support.mosquitto import PATIENCE

NAME, PASSWORD = "Ana", "correct horse"


def add_user(plant, name=NAME, password=PASSWORD):
    Users(plant.settings.state_dir).add(name, password)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


class Visitor:
    def __init__(self, port, **headers):
        self.port, self.headers = port, {name.replace("_", "-"): value for name, value in headers.items()}

    def ask(self, path, form=None):
        headers = self.headers | {"Content-Type": "application/x-www-form-urlencoded"}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
            response = connection.getresponse()
            response.page = response.read().decode()
        if cookie := response.headers["Set-Cookie"]:
            self.headers["Cookie"] = cookie.partition(";")[0]
        return response

    def form(self, path):
        """Its hidden fields."""
        inputs = re.findall(r'<input [^>]*type="hidden"[^>]*>', self.ask(path).page)
        return {re.search('name="(.*?)"', each)[1]: re.search('value="(.*?)"', each)[1] for each in inputs}

    def sign_in(self, name=NAME, password=PASSWORD):
        return self.ask("/sign-in", self.form("/sign-in") | {"name": name, "password": password})

    def enter(self, engine, **fields):
        """Returns the words of the page that answers."""
        path = f"/engines/{quote(engine, safe='')}"
        response = self.ask(path, self.form(path) | fields)
        return words((self.ask(path) if response.status == 303 else response).page)
