"""Reading and editing a client's command line, knowing only the flags that matter to us."""

from collections.abc import Collection, Iterable, Iterator


class Flags:
    """The words after the program. Whatever follows a bare `--` is the prompt, and is never read as a flag."""

    def __init__(self, words: Iterable[str], *, switches: Collection[str] = (), lists: Collection[str] = ()) -> None:
        """`switches` take no value, `lists` take every word up to the next flag, and any other flag takes one."""
        self.words = list(words)
        self._switches, self._lists = switches, lists

    def has(self, *names: str) -> bool:
        return any(name in names for name, _, _ in self._read())

    def values(self, *names: str) -> list[str]:
        return [value for name, values, _ in self._read() if name in names for value in values]

    def items(self, *names: str) -> list[str]:
        """The values of flags that take comma-separated lists."""
        return [item.strip() for value in self.values(*names) for item in value.split(",") if item.strip()]

    def last(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def positionals(self) -> list[str]:
        return self.values("")

    def take(self, *names: str) -> list[str]:
        """Remove these flags, and return their values."""
        found = self.values(*names)
        self.cut(*names)
        return found

    def cut(self, *names: str) -> list[str]:
        """Remove these flags, and return them as they were written."""
        places = [place for name, _, span in self._read() if name in names for place in span]
        removed = [self.words[place] for place in places]
        self.words = [word for place, word in enumerate(self.words) if place not in places]
        return removed

    def cut_subcommand(self, *names: str) -> None:
        first = next((span.start for name, _, span in self._read() if not name), None)
        if first is not None and self.words[first] in names:
            del self.words[first]

    def prepend(self, *words: str) -> None:
        """Put words first, where no list of the user's can swallow them. Write a value as `--flag=value`."""
        self.words[:0] = words

    def _read(self) -> Iterator[tuple[str, list[str], range]]:
        """Each flag with its values and its place. A positional word has the name ""."""
        place = 0
        while place < len(self.words):
            word, end = self.words[place], place + 1
            if word == "--":
                yield "", self.words[end:], range(place, len(self.words))
                return
            if not _is_flag(word):
                name, values = "", [word]
            elif word.startswith("--") and "=" in word:
                name, _, value = word.partition("=")
                values = [value]
            elif not word.startswith("--") and len(word) > 2 and word[:2] not in self._switches:
                name, values = word[:2], [word[2:].removeprefix("=")]
            else:
                end = self._end_of(word, end)
                name, values = word, self.words[place + 1 : end]
            yield name, values, range(place, end)
            place = end

    def _end_of(self, flag: str, start: int) -> int:
        most = 0 if flag in self._switches else len(self.words) if flag in self._lists else 1
        end = start
        while end < min(start + most, len(self.words)) and not _is_flag(self.words[end]):
            end += 1
        return end


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-" and not word.partition("=")[0].count(" ")
