"""Strict stand-ins for the four model APIs, each with the client's side too.

They refuse what real providers are reported to refuse when a proxy rewrites a request. They share no code with `fit`.
A reply is a list of steps: `("text", words)` and `("call", name, arguments)`. The model thinks before each reply.
"""

import hashlib
import json


class Refusal(Exception):
    def __init__(self, message, status=400):
        self.message, self.status = message, status


def require(condition, message, status=400):
    if not condition:
        raise Refusal(message, status)


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def sse(events, named=False):
    def one(event):
        name = f"event: {event['type']}\n" if named else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    return [one(event) for event in events]


def events_of(data):
    lines = [line[6:] for line in data.decode().splitlines() if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


class Api:
    limit_key = "max_tokens"
    messages_key = "messages"

    def __init__(self, model=None):
        self.model = model or self.model
        self.serial = 0

    def next_id(self, prefix):
        self.serial += 1
        return f"{prefix}_{self.serial}"

    def path(self, stream):
        return self.url

    def output_limit(self, body):
        return body.get(self.limit_key, 0)

    def prefix(self, body):
        """What the model reads, in order."""
        return [
            body.get("system"),
            [t for t in body.get("tools", []) if not t.get("defer_loading")],
            *body[self.messages_key],
        ]


class Chat(Api):
    model, url = "mock-model", "/v1/chat/completions"

    def request(self, tools, history, stream):
        tools = [{"type": "function", "function": {"name": n, "description": d, "parameters": s}} for n, d, s in tools]
        messages = [{"role": "system", "content": "You are an agent."}, *history]
        return {"model": self.model, "messages": messages, "tools": tools, "stream": stream, "max_tokens": 1000}

    def user(self, text):
        return [{"role": "user", "content": text}]

    def results(self, calls, texts):
        return [{"role": "tool", "tool_call_id": c[0], "content": t} for c, t in zip(calls, texts, strict=True)]

    def visible(self, body):
        return [tool["function"]["name"] for tool in body.get("tools", [])]

    def last_result(self, body):
        return body["messages"][-1]["content"]

    def check(self, body, headers):
        waiting = set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a result answers no call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "a call has no result")
            for call in message.get("tool_calls", []):
                try:
                    json.loads(call["function"]["arguments"])
                except ValueError:
                    raise Refusal("Failed to parse tool call arguments as JSON", 500) from None
                require(message.get("reasoning_content"), "reasoning_content must be passed back")
                waiting.add(call["id"])
        require(not waiting, "a call has no result")

    def reply(self, body, steps, tokens, stream):
        text = "".join(step[1] for step in steps if step[0] == "text")
        calls = [
            (self.next_id("call"), s[1], s[2] if isinstance(s[2], str) else json.dumps(s[2])) for s in steps if s[2:]
        ]
        usage, finish = {"prompt_tokens": tokens, "completion_tokens": 5}, "tool_calls" if calls else "stop"
        made = [{"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls]
        if not stream:
            message = {"role": "assistant", "content": text or None, "reasoning_content": "Hm."}
            message |= {"tool_calls": made} if made else {}
            return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
        deltas = [{"role": "assistant"}, {"reasoning_content": "Hm."}, *({"content": t} for t in halves(text) if t)]
        for at, (call_id, name, arguments) in enumerate(calls):
            opening = {"index": at, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
            pieces = [opening, *({"index": at, "function": {"arguments": half}} for half in halves(arguments))]
            deltas += [{"tool_calls": [piece]} for piece in pieces]
        choices = [{"delta": delta, "finish_reason": None} for delta in deltas] + [
            {"delta": {}, "finish_reason": finish}
        ]
        return sse([*({"choices": [c | {"index": 0}]} for c in choices), {"choices": [], "usage": usage}, "[DONE]"])

    def read(self, data, stream):
        """The messages to add to the history, the calls, the text and the reported input."""
        if stream:
            assert data.count(b"[DONE]") == 1 and data.endswith(b"[DONE]\n\n")
            events = events_of(data)
            choices = [choice for event in events for choice in event["choices"]]
            [finish] = [choice["finish_reason"] for choice in choices if choice["finish_reason"]]
            [usage] = [event["usage"] for event in events if "usage" in event]
            message = {"role": "assistant"}
            for key in ("content", "reasoning_content"):
                message[key] = "".join(choice["delta"].get(key, "") for choice in choices)
            for piece in (piece for choice in choices for piece in choice["delta"].get("tool_calls", [])):
                calls = message.setdefault("tool_calls", [])
                if piece["index"] == len(calls):
                    calls.append({key: piece[key] for key in ("id", "type", "function")})
                else:
                    calls[piece["index"]]["function"]["arguments"] += piece["function"]["arguments"]
        else:
            reply = json.loads(data)
            message, finish, usage = (
                reply["choices"][0]["message"],
                reply["choices"][0]["finish_reason"],
                reply["usage"],
            )
        calls = [
            (c["id"], c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in message.get("tool_calls", [])
        ]
        assert finish == ("tool_calls" if calls else "stop")
        return [message], calls, message["content"] or "", usage["prompt_tokens"]


class Anthropic(Api):
    model, url = "claude-opus-5-5", "/v1/messages"
    thinking = {"type": "adaptive"}

    def request(self, tools, history, stream):
        tools = [{"name": n, "description": d, "input_schema": s} for n, d, s in tools]
        body = {"model": self.model, "system": "You are an agent.", "messages": history, "tools": tools}
        return body | {"stream": stream, "max_tokens": 2000, "thinking": self.thinking}

    def user(self, text):
        return [{"role": "user", "content": text}]

    def results(self, calls, texts):
        blocks = [{"type": "tool_result", "tool_use_id": c[0], "content": t} for c, t in zip(calls, texts, strict=True)]
        return [{"role": "user", "content": blocks}]

    def blocks(self, message):
        return message["content"] if isinstance(message["content"], list) else []

    def references(self, body):
        results = [b["content"] for m in body["messages"] for b in self.blocks(m) if b["type"] == "tool_result"]
        return [p["tool_name"] for r in results if isinstance(r, list) for p in r if p["type"] == "tool_reference"]

    def visible(self, body):
        return [tool["name"] for tool in body.get("tools", []) if not tool.get("defer_loading")] + self.references(body)

    def last_result(self, body):
        return self.blocks(body["messages"][-1])[-1]["content"]

    def signature(self, body, before):
        return digest(self.prefix(body | {"messages": body["messages"][:before]}))

    def check(self, body, headers):
        names, claude = [tool["name"] for tool in body.get("tools", [])], self.model.startswith("claude")
        require(claude or "defer_loading" not in json.dumps(body), "unknown field: defer_loading")
        require(set(self.references(body)) <= set(names), "a tool_reference names no tool")
        thinking = body.get("thinking", {})
        drops = "block_binding" in thinking
        require(not drops or "thinking-binding-controls" in headers.get("anthropic-beta", ""), "extra input: block")
        require(thinking.get("budget_tokens", 0) < body["max_tokens"], "max_tokens must be over the thinking budget")
        waiting = []
        for at, message in enumerate(body["messages"]):
            require(not claude or message["role"] == ("user", "assistant")[at % 2], "roles must alternate")
            blocks = self.blocks(message)
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            require(answered == waiting, "tool_use ids were found without tool_result blocks")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            thoughts = [block for block in blocks if block["type"] == "thinking"]
            require(not claude or thoughts in ([], blocks[:1]), "thinking blocks cannot be modified")
            require(
                thoughts or not waiting or thinking.get("type") != "enabled", "Expected `thinking`, found `tool_use`"
            )
            for block in thoughts:
                require(block["thinking"] == f"Thought {block['signature']}", "Invalid signature in thinking block")
                bound = block["signature"] == self.signature(body, at)
                require(bound or drops or "5-5" not in self.model, "The block is bound to a different conversation")

    def reply(self, body, steps, tokens, stream):
        signature = self.signature(body, len(body["messages"]))
        blocks = [{"type": "thinking", "thinking": f"Thought {signature}", "signature": signature}]
        for kind, name, *rest in steps:
            call = {"type": "tool_use", "id": self.next_id("toolu"), "name": name, "input": rest and rest[0]}
            blocks.append(call if kind == "call" else {"type": "text", "text": name})
        stop = {"stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"}
        message = {"type": "message", "role": "assistant", "usage": {"input_tokens": tokens, "output_tokens": 1}}
        if not stream:
            return message | stop | {"content": blocks}
        events = [{"type": "message_start", "message": message | {"content": []}}, {"type": "ping"}]
        for index, block in enumerate(blocks):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(json.dumps(block["input"]))]
            else:
                empty = dict.fromkeys([key for key in block if key != "type"], "")
                deltas = [{"type": f"{key}_delta", key: half} for key in empty for half in halves(block[key])]
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}, {"type": "message_stop"}]
        return sse(events, named=True)

    def read(self, data, stream):
        if stream:
            events = [event for event in events_of(data) if event["type"] != "ping"]
            kinds = [event["type"] for event in events if not event["type"].startswith("content")]
            assert kinds == ["message_start", "message_delta", "message_stop"]
            message = events[0]["message"] | events[-2]["delta"]
            message["usage"] |= events[-2]["usage"]
            blocks, inputs = message["content"], {}
            for event in events[1:-2]:
                assert event["index"] == len(blocks) - (event["type"] != "content_block_start")
                delta = event.get("delta", {})
                if "content_block" in event:
                    blocks.append(event["content_block"])
                elif "partial_json" in delta:
                    inputs[event["index"]] = inputs.get(event["index"], "") + delta["partial_json"]
                elif delta:
                    blocks[-1][delta["type"].removesuffix("_delta")] += delta[delta["type"].removesuffix("_delta")]
            for index, text in inputs.items():
                blocks[index]["input"] = json.loads(text)
        else:
            message = json.loads(data)
        blocks = message["content"]
        calls = [(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        assert message["stop_reason"] == ("tool_use" if calls else "end_turn")
        text = "".join(block.get("text", "") for block in blocks)
        return [{"role": "assistant", "content": blocks}], calls, text, message["usage"]["input_tokens"]


class Responses(Api):
    model, url = "gpt-5.5", "/v1/responses"
    limit_key, messages_key = "max_output_tokens", "input"

    def __init__(self, model=None):
        super().__init__(model)
        self.follows = {}  # the item that came after each reasoning item

    def request(self, tools, history, stream):
        tools = [{"type": "function", "name": n, "description": d, "parameters": s} for n, d, s in tools]
        body = {"model": self.model, "instructions": "You are an agent.", "input": history, "tools": tools}
        return body | {"stream": stream, "store": False, "max_output_tokens": 1000}

    def user(self, text):
        return [{"role": "user", "content": [{"type": "input_text", "text": text}]}]

    def results(self, calls, texts):
        pairs = zip(calls, texts, strict=True)
        return [{"type": "function_call_output", "call_id": call[0], "output": text} for call, text in pairs]

    def visible(self, body):
        tools = body.get("tools", []) + [tool for item in body["input"] for tool in item.get("tools", [])]
        return [inner["name"] for tool in tools for inner in tool.get("tools", [tool]) if "name" in inner]

    def last_result(self, body):
        return next(item["output"] for item in body["input"][::-1] if "output" in item)

    def check(self, body, headers):
        items, waiting = body["input"], set()
        ids = [item["id"] for item in items if "id" in item]
        require(len(ids) == len(set(ids)), "Duplicate item found")
        for item, after in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type")
            require(kind != "additional_tools" or self.model.startswith("gpt-5.5"), "unknown item: additional_tools")
            if kind == "reasoning":
                require(item["encrypted_content"] == digest(item["id"]), "The encrypted content could not be verified")
                require(after.get("id") in self.follows[item["id"]], "reasoning without its required following item")
            elif kind == "function_call":
                waiting.add(item["call_id"])
            elif kind == "function_call_output":
                require(item["call_id"] in waiting or "previous_response_id" in body, "No tool call found for output")
                waiting.discard(item["call_id"])
        require(not waiting, "No tool output found for function call")

    def reply(self, body, steps, tokens, stream):
        thought = self.next_id("rs")
        items = [{"type": "reasoning", "id": thought, "summary": [], "encrypted_content": digest(thought)}]
        for kind, name, *rest in steps:
            if kind == "call":
                call = {"type": "function_call", "id": self.next_id("fc"), "call_id": self.next_id("call")}
                items.append(call | {"name": name, "arguments": json.dumps(rest[0])})
            else:
                parts = [{"type": "output_text", "text": name}]
                items.append({"type": "message", "id": self.next_id("msg"), "role": "assistant", "content": parts})
        self.follows[thought] = {"msg_tooltare", *(item["id"] for item in items[1:])}
        response = {
            "id": self.next_id("resp"),
            "object": "response",
            "output": items,
            "usage": {"input_tokens": tokens},
        }
        if not stream:
            return response
        events = [{"type": "response.created", "response": {"id": response["id"], "output": []}}]
        for index, item in enumerate(items):
            place = {"output_index": index}
            events.append({"type": "response.output_item.added", **place, "item": item})
            kind = "function_call_arguments" if "arguments" in item else "output_text"
            texts = halves(item.get("arguments") or item["content"][0]["text"]) if index else []
            events += [{"type": f"response.{kind}.delta", **place, "item_id": item["id"], "delta": t} for t in texts]
            events.append({"type": "response.output_item.done", **place, "item": item})
        events.append({"type": "response.completed", "response": response})
        return sse([event | {"sequence_number": number} for number, event in enumerate(events)], named=True)

    def read(self, data, stream):
        events = events_of(data) if stream else [{"response": json.loads(data)}]
        response = events[-1]["response"]
        items, self.last_response = response["output"], response["id"]
        if stream:
            assert [event["sequence_number"] for event in events] == list(range(len(events)))
            assert [event["type"] for event in events if "response" in event] == [
                "response.created",
                "response.completed",
            ]
            assert [event["item"] for event in events if event["type"].endswith("item.done")] == items
            for event in events[1:-1]:
                assert items[event["output_index"]]["id"] == (event.get("item_id") or event["item"]["id"])
        calls = [(i["call_id"], i["name"], json.loads(i["arguments"])) for i in items if i["type"] == "function_call"]
        text = "".join(item["content"][0]["text"] for item in items if item["type"] == "message")
        return items, calls, text, response["usage"]["input_tokens"]


class Gemini(Api):
    model, messages_key = "gemini-3-pro-preview", "contents"

    def path(self, stream):
        return f"/v1beta/models/{self.model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"

    def request(self, tools, history, stream):
        tools = [
            {"functionDeclarations": [{"name": n, "description": d, "parametersJsonSchema": s} for n, d, s in tools]}
        ]
        system = {"parts": [{"text": "You are an agent."}]}
        return {
            "contents": history,
            "systemInstruction": system,
            "tools": tools,
            "generationConfig": {"maxOutputTokens": 1000},
        }

    def output_limit(self, body):
        return body["generationConfig"]["maxOutputTokens"]

    def user(self, text):
        return [{"role": "user", "parts": [{"text": text}]}]

    def results(self, calls, texts):
        pairs = zip(calls, texts, strict=True)
        return [
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": c[1], "response": {"output": t}}} for c, t in pairs],
            }
        ]

    def visible(self, body):
        return [tool["name"] for group in body.get("tools", []) for tool in group.get("functionDeclarations", [])]

    def last_result(self, body):
        return body["contents"][-1]["parts"][-1]["functionResponse"]["response"]["output"]

    def check(self, body, headers):
        waiting = []
        for message in body["contents"]:
            parts = message["parts"]
            require(parts, "contents.parts must not be empty")
            answered = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
            require(answered == waiting, "function responses must match the function calls of the turn before")
            calls = [part for part in parts if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            for part in calls[:1]:
                require("thoughtSignature" in part, "Function call is missing a thought_signature")
                name, _, check = part["thoughtSignature"].partition(":")
                require(check == digest(name), "Corrupted thought signature")

    def reply(self, body, steps, tokens, stream):
        parts = [{"functionCall": {"name": s[1], "args": s[2]}} if s[2:] else {"text": s[1]} for s in steps]
        for part in [part for part in parts if "functionCall" in part][:1]:
            name = self.next_id("sig")
            part["thoughtSignature"] = f"{name}:{digest(name)}"
        parts.insert(0, {"text": "Hm.", "thought": True})

        def chunk(parts, **end):
            candidate = {"content": {"role": "model", "parts": parts}, **end}
            return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}}

        if not stream:
            return chunk(parts, finishReason="STOP")
        return sse([*(chunk([part]) for part in parts[:-1]), chunk(parts[-1:], finishReason="STOP")])

    def read(self, data, stream):
        events = events_of(data) if stream else [json.loads(data)]
        candidates = [event["candidates"][0] for event in events]
        assert ["finishReason" in candidate for candidate in candidates] == [False] * (len(events) - 1) + [True]
        parts = [p for c in candidates for p in c["content"]["parts"] if not p.get("thought") and p != {"text": ""}]
        calls = [
            ("", part["functionCall"]["name"], part["functionCall"]["args"]) for part in parts if "functionCall" in part
        ]
        text = "".join(part.get("text", "") for part in parts)
        return [{"role": "model", "parts": parts}], calls, text, events[-1]["usageMetadata"]["promptTokenCount"]


class BudgetedAnthropic(Anthropic):
    model, thinking = "claude-sonnet-4-5", {"type": "enabled", "budget_tokens": 1024}


# The last two are local servers, which speak an API without its deferral.
APIS = {
    "chat": Chat,
    "anthropic": Anthropic,
    "anthropic-budget": BudgetedAnthropic,
    "responses": Responses,
    "gemini": Gemini,
    "local-anthropic": lambda: Anthropic("qwen3-coder"),
    "local-responses": lambda: Responses("qwen3-coder"),
}
