import pytest

from ruld.config import Settings
from ruld.web.access import Access

BROWSER = {"HTTP_USER_AGENT": "Mozilla/5.0", "HTTP_ACCEPT_LANGUAGE": "en"}


def access(listening_on="127.0.0.1", **settings):
    return Access(Settings(metrics_host=listening_on, **settings), listening_on)


def request(host="127.0.0.1:9478", client="127.0.0.1", **headers):
    return {"REMOTE_ADDR": client, "HTTP_HOST": host} | {f"HTTP_{k.upper()}": v for k, v in headers.items()}


@pytest.mark.parametrize("host", ["127.0.0.1:9478", "localhost:8000", "LOCALHOST.", "[::1]:9478"])
def test_by_default_this_machine_may_read_the_page(host):
    assert access().to_page(request(host) | BROWSER) is None


@pytest.mark.parametrize(
    "host", ["rebound.example:9478", "127.0.0.1.rebound.example", "localhost.rebound.example", "[", ""]
)
def test_a_name_that_another_site_points_here_is_refused(host):
    assert "page_hosts" in access().to_page(request(host))
    for sign, value in BROWSER.items():
        assert access().to_metrics(request(host) | {sign: value})
    assert access().to_metrics(request(host, user_agent="Prometheus/2.42.0")) is None


def test_another_site_may_link_to_the_page_and_no_more():
    assert access().to_page(request(sec_fetch_site="cross-site", sec_fetch_dest="document")) is None
    for destination in ("empty", "script", "iframe"):
        for site in ("cross-site", "same-site"):
            assert access().to_page(request(sec_fetch_site=site, sec_fetch_dest=destination))
    assert access().to_page(request(origin="http://other.example"))
    assert access().to_page(request(origin="null"))


@pytest.mark.parametrize("listening_on", ["0.0.0.0", "::", "192.0.2.1"])
def test_a_metrics_port_that_is_open_to_the_network_serves_nothing_else(listening_on):
    for client in ("127.0.0.1", "192.0.2.7"):
        assert "page_clients" in access(listening_on).to_page(request(client=client))
        assert access(listening_on).to_metrics(request("gateway.example:9478", client)) is None


def test_a_proxy_that_was_set_up_for_the_metrics_does_not_get_the_page_unasked():
    proxied = request(x_forwarded_for="192.0.2.7")
    assert "page_clients" in access().to_page(proxied)
    assert access().to_metrics(proxied) is None
    assert access(page_clients=["127.0.0.1"]).to_page(proxied) is None


def test_the_settings_open_the_page_to_the_clients_and_names_that_they_list():
    opened = access("::", page_clients=["192.0.2.0/24"], page_hosts=["https://Gateway.example/"])
    assert opened.to_page(request("gateway.example:9478", "192.0.2.7")) is None
    assert opened.to_page(request("192.0.2.1:9478", "::ffff:192.0.2.7")) is None
    assert opened.to_page(request("gateway.example", "198.51.100.7"))
    assert opened.to_page(request("rebound.example", "192.0.2.7"))
    assert access(page_clients=[]).to_page(request())


@pytest.mark.parametrize(
    ("asked", "is_safe"),
    [
        (request(), True),
        (request("localhost:8000"), True),  # through a tunnel
        (request("gateway.example", x_forwarded_proto="https"), True),
        (request("192.0.2.1:9478", "198.51.100.7"), True),  # the private network
        (request("gateway.example", "198.51.100.7", x_forwarded_proto="https"), True),
        (request("192.0.2.1:9478", "192.0.2.7"), False),
        (request("localhost", "192.0.2.7"), False),
        (request("gateway.example", "192.0.2.7", x_forwarded_proto="https"), False),
        (request("gateway.example", x_forwarded_proto="http"), False),
        (request("gateway.example"), False),  # a proxy that says nothing of its scheme
        (request(x_forwarded_for="192.0.2.7"), False),
    ],
)
def test_no_password_may_cross_a_network_in_the_clear(asked, is_safe):
    assert (access("::", page_private_networks=["198.51.100.0/24"]).to_sign_in(asked) is None) == is_safe


def test_only_a_proxy_on_this_machine_is_believed_about_its_client():
    assert access().client(request(x_forwarded_for="198.51.100.1, 192.0.2.7")) == "192.0.2.7"
    assert access().client(request(client="192.0.2.7", x_forwarded_for="198.51.100.1")) == "192.0.2.7"
