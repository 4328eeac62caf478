"""What tooltare knows about models and their APIs.

- An **API** is the shape of a request and its reply: Anthropic Messages, Chat Completions, Responses or Gemini.
- A **`Prompt`** is a request of any API as one neutral value, and a **`Reply`** is the same for the answer.
- A **`Model`** is what a model's name tells: its family, its **`Vocabulary`** (tokenizer) and its context window.
- A **`Rendering`** is the text that a provider makes of a prompt, which is what the provider counts.
"""
