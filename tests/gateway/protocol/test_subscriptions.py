import asyncio

from tooltare.gateway.protocol.session import Subscription


class Counting:
    def __init__(self):
        self.listeners, self.count = set(), 0

    async def subscribe(self, uri):
        await asyncio.sleep(0)
        self.count += 1

    def unsubscribe(self, uri):
        self.count -= 1


async def test_two_requests_at_once_for_one_resource_leave_nothing_subscribed_at_the_end():
    publisher = Counting()
    subscription = Subscription(publisher, lambda _: None)
    await asyncio.gather(subscription.add("notes://one"), subscription.add("notes://one"))
    assert publisher.count == 1
    subscription.close()
    assert publisher.count == 0
