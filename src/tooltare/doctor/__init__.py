"""Finding waste in the set-up of agent clients, fixing it, and measuring the fix.

    DoctorRun -> a CheckContext for each client -> checks -> findings -> Fixer -> FixReport

A *check* looks for one kind of waste and writes nothing. It is a module of `checks/` with `find(context)`.
A *finding* is one case of waste, with its price in tokens, its evidence and advice.
A *fix* is the edit that deals with a finding. A *mechanical* fix needs no judgement, so `--yes` may make it.
"""
