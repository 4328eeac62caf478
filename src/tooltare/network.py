"""Addresses that tooltare listens on, and the proxy that the environment names for a host."""

import ipaddress
import urllib.request

from tooltare.errors import TooltareError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen_address(text: str) -> tuple[str, int]:
    """`HOST:PORT` as typed. With no host, and for `localhost`, the IPv4 loopback address."""
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise TooltareError(f"Can't listen on {text!r}. Write it as HOST:PORT, such as 127.0.0.1:8787.")
    return "127.0.0.1" if host.lower() in ("", "localhost") else host.strip("[]"), int(port)


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def environment_proxy(scheme: str, host: str) -> str | None:
    """None for this machine, which a proxy would take to mean its own."""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return with_scheme(proxy) if proxy else None


def with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"
