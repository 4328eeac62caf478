"""What past sessions really did, and the figures that follow from it.

A past session can leave three **sources**: the client's own **transcript**, a **recording** made by tooltare's proxy,
and rows in the gateway's **log**. `sessions` joins them into one `Session`, in which each `Turn` and each `ToolCall`
counts once. A **turn** is one request to the model, and the **window** is what that request holds. The **base** is the
part of the window that is there before the task is read.

`summary` gathers the figures of `tooltare report`: the window's **composition** by kind, the **savings** of the cuts
that were in place, and what other **cuts** would have saved. `tally`, `suggestion` and `missed` say what was used, for
`doctor` and for `lanes suggest`. Nothing here prints.
"""
