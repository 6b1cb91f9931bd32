"""A Tk text widget that shows a `TextBuffer`, with other people's cursors."""

import tkinter as tk
import zlib

from crdtd.client.editing import Cursor, Splice, TextBuffer

# A strong colour for the caret and a pale one for the selection.
COLOURS = [("#c2410c", "#ffe4cc"), ("#7c3aed", "#ebe0ff"), ("#047857", "#ccf3e0")]


class SharedText(tk.Text):
    def __init__(self, parent, client, doc, path, *, user, on_error, **options):
        super().__init__(parent, state="disabled", exportselection=False, **options)
        self.buffer = TextBuffer(
            client,
            doc,
            path,
            user=user,
            on_change=self.patch,
            on_cursors=self.redraw,
            on_error=on_error,
        )
        self.patching = False
        self.flags = []
        self.drawing = None
        # Keys, pastes and input methods all end in a command to the widget. An event would come
        # later, perhaps after somebody else's edit.
        self.tk.call("trace", "add", "execution", self, "leave", self.register(self.commanded))
        self.bind("<<Undo>>", lambda _: self.buffer.undo())
        self.bind("<<Redo>>", lambda _: self.buffer.redo())
        self.bind("<Configure>", lambda _: self.redraw())

    def destroy(self):
        self.buffer.close()
        if self.drawing:
            self.after_cancel(self.drawing)
        super().destroy()

    def offset(self, index):
        """Tk's columns count an emoji twice; the buffer counts code points."""
        return min(len(self.get("1.0", index)), len(self.buffer.text))

    def commanded(self, command, *_):
        """Tell the buffer what the user did."""
        if self.patching or not self.buffer.ready:
            return
        match self.tk.splitlist(command)[1:]:
            case ["insert" | "delete" | "replace", *_]:
                self.buffer.update(self.get("1.0", "end-1c"), len(self.get("1.0", "insert")))
                self.redraw()
            case ["mark", "set", "insert", _] | ["tag", "add" | "remove", "sel", *_]:
                caret = self.offset("insert")
                ends = [self.offset(index) for index in self.tag_ranges("sel")]
                self.buffer.select(max(ends or [caret], key=lambda end: abs(end - caret)), caret)
            case ["yview" | "see", _, *_]:
                self.redraw()

    def patch(self, splices: list[Splice]):
        """Show what other people did."""
        self.patching = True
        self.configure(state="normal")
        for at, delete, insert in splices:
            self.replace(index(at), index(at + delete), insert)
        self.mark_set("insert", index(self.buffer.caret))
        self.tag_remove("sel", "1.0", "end")
        self.tag_add("sel", *map(index, sorted(self.buffer.selection)))
        self.patching = False
        self.redraw()

    def redraw(self):
        self.drawing = self.drawing or self.after_idle(self.draw_cursors)

    def draw_cursors(self):
        self.drawing = None
        for flag in self.flags:
            flag.destroy()
        self.flags = []
        for strong, _ in COLOURS:
            self.tag_delete(strong)
        for cursor in self.buffer.cursors:
            self.draw_cursor(cursor)

    def draw_cursor(self, cursor: Cursor):
        strong, pale = COLOURS[zlib.crc32(cursor.name.encode()) % len(COLOURS)]
        self.tag_configure(strong, background=pale)
        self.tag_lower(strong)
        self.tag_add(strong, *map(index, sorted((cursor.start, cursor.at))))
        if box := self.bbox(index(cursor.at)):  # none if it is scrolled out of sight
            x, y, _, height = box
            caret = tk.Frame(self, background=strong, width=2, height=height)
            label = tk.Label(self, text=cursor.name[:24], bg=strong, fg="white", pady=0, bd=0)
            label.configure(font="TkSmallCaptionFont", padx=3)
            caret.place(x=x - 1, y=y, bordermode="outside")
            label.place(x=x - 1, y=y, bordermode="outside", anchor="sw")
            self.flags += caret, label


def index(offset):
    return f"1.0+{offset}c"
