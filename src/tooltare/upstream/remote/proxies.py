"""Which proxy the environment names for a host."""

import urllib.request

from tooltare.network import is_loopback


def environment_proxy(scheme: str, host: str) -> str | None:
    """None for this machine, which a proxy would take to mean its own."""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return with_scheme(proxy) if proxy else None


def with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"
