"""One line of stdout that is redrawn in place."""

from steplog.progress import console
from steplog.progress.bar import in_notebook


class LiveLine:
    """Drawn `offset` rows below the cursor. A notebook has no rows, and ignores that."""

    def __init__(self, offset: int = 0) -> None:
        self._offset = offset
        self._drawn = ""

    @property
    def possible(self) -> bool:
        """Whether stdout acts on a carriage return."""
        return console.is_terminal("stdout") or in_notebook()

    def draw(self, text: str) -> None:
        """Replace the line."""
        console.write(self._frame(text), "stdout")
        self._drawn = text

    def clear(self) -> str:
        """Erase the line, and return what it showed."""
        drawn = self._drawn
        if drawn:
            console.write(self._frame("") + "\r", "stdout")
        self._drawn = ""
        return drawn

    def _frame(self, text: str) -> str:
        from rich.cells import cell_len, set_cell_size

        if not console.is_terminal("stdout"):
            return f"\r{text.ljust(len(self._drawn))}"
        # A line that wraps cannot be drawn over.
        width = (console.size("stdout")[0] or 80) - 1
        line = f"\r{set_cell_size(text, min(width, cell_len(text)))}\x1b[K"
        return "\n" * self._offset + line + (f"\r\x1b[{self._offset}A" if self._offset else "")
