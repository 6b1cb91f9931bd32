#!/usr/bin/env python3
"""Shared notes. Run it on two paired devices, or twice on one.

Each note is a document, `notes/ID`. Its `body` is a text, which merges letter by letter. Its
`title` is a plain string, so two titles given apart are a conflict, which the app shows.
"""

import argparse
import math
import sys
import time
import tkinter as tk
import uuid
from functools import partial
from tkinter import messagebox, ttk

from shared_text import SharedText

from crdtd.client import Client, CrdtdError, apply_patch
from crdtd.client.editing import LiveDocument

PREFIX = "notes/"
FONT = "DejaVu Sans"
WARNING = "#fef3c7"


class NoteList(ttk.Treeview):
    """Every note's title, newest first: one request, then one watch."""

    def __init__(self, parent, client, on_choose):
        super().__init__(parent, show="tree", selectmode="browse", takefocus=False)
        self.column("#0", width=170)
        self.client = client
        self.titles = {}
        self.bind("<<TreeviewSelect>>", lambda _: on_choose(next(iter(self.selection()), None)))
        client.watch_prefix(PREFIX, path="/title", since=self.load(), on_change=self.changed)

    def load(self):
        listing = self.client.list(PREFIX, path="/title")
        found = {note["doc"]: note.get("value") for note in listing["docs"]}
        for doc in self.titles.keys() - found:
            self.hide(doc)
        for doc, title in found.items():
            self.show(doc, title)
        return listing["version"]

    def changed(self, change):
        if change.reset:
            self.load()
        elif change.deleted:
            self.hide(change.doc)
        else:
            self.show(change.doc, apply_patch(self.titles.get(change.doc), change.ops))

    def show(self, doc, title):
        if doc not in self.titles:
            self.insert("", sum(other > doc for other in self.titles), doc)
        self.titles[doc] = title
        self.item(doc, text=title or "Untitled")
        self.choose_one()

    def hide(self, doc):
        if doc in self.titles:
            del self.titles[doc]
            self.delete(doc)
            self.choose_one()

    def choose_one(self):
        if not self.selection():
            self.selection_set(self.get_children()[:1])


class ConflictBar(tk.Frame):
    """Offers each value of the note's first conflict, by click or with Alt and its number."""

    def __init__(self, parent, client, doc):
        super().__init__(parent, background=WARNING, padx=18, pady=8)
        self.client, self.doc = client, doc
        self.choices = []

    def refresh(self):
        self.client.pipeline.conflicts(self.doc).on_done = self.show

    def show(self, reply):
        if reply.error or not self.winfo_exists():
            return
        for child in self.winfo_children():
            child.destroy()
        self.choices = []
        self.grid_remove()
        for conflict in reply.result()[:1]:
            question = (
                f"The {conflict['path'].lstrip('/') or 'note'} was changed twice at once. Keep:"
            )
            tk.Label(self, text=question, background=WARNING).pack(anchor="w", pady=(0, 4))
            for number, rival in enumerate(conflict["values"], 1):
                text = f"{number}. {rival['value']!s:.24} ({rival['device_name']})"
                keep = partial(self.keep, conflict["path"], rival["id"])
                self.choices.append(ttk.Button(self, text=text, underline=0, command=keep))
                self.choices[-1].pack(side="left", padx=(0, 6))
            self.grid()

    def choose(self, number):
        if number <= len(self.choices):
            self.choices[number - 1].invoke()

    def keep(self, path, value_id):
        self.client.pipeline.apply(self.doc, [{"op": "resolve", "path": path, "keep": value_id}])


class Note(tk.Frame):
    """The open note."""

    def __init__(self, parent, client, doc, user):
        super().__init__(parent, background="white")
        self.doc = doc
        plain = {"relief": "flat", "highlightthickness": 0, "background": "white", "width": 1}
        self.heading = tk.StringVar(self)
        self.entry = tk.Entry(self, textvariable=self.heading, font=(FONT, 16, "bold"), **plain)
        self.conflicts = ConflictBar(self, client, doc)
        layout = {"wrap": "word", "padx": 18, "pady": 8, "spacing1": 15, "spacing2": 15}
        self.body = SharedText(
            self, client, doc, "/body", user=user, on_error=self.refused, **plain, **layout
        )
        self.body.configure(font=(FONT, 11), selectbackground="#bfdbfe")
        self.title = LiveDocument(client, doc, "/title", on_change=self.show, on_error=self.refused)
        self.heading.trace_add("write", self.retitle)
        self.entry.bind("<Return>", lambda _: self.body.focus_set())
        self.entry.grid(row=0, sticky="ew", padx=18, pady=(14, 8))
        self.conflicts.grid(row=1, sticky="ew")
        self.conflicts.grid_remove()
        self.body.grid(row=2, sticky="nsew")
        self.columnconfigure(0, weight=1)
        self.rowconfigure(2, weight=1)

    def destroy(self):
        self.title.close()
        super().destroy()

    def show(self, _title):
        self.heading.set(self.shared_title())
        self.conflicts.refresh()

    def shared_title(self):
        return str(self.title.value or "")

    def retitle(self, *_):
        if self.title.ready and self.heading.get() != self.shared_title():
            self.title.put(self.heading.get())

    def refused(self, error, unsaved):
        self.winfo_toplevel().clipboard_clear()
        self.winfo_toplevel().clipboard_append(str(unsaved))
        detail = f"{error}\n\nYour version is on the clipboard."
        self.after_idle(lambda: messagebox.showerror("Notes", "Not saved", detail=detail))


class App(tk.Tk):
    def __init__(self, client, user):
        super().__init__(className="notes")
        self.client, self.user = client, user
        self.note = None
        self.title(f"Notes: {user}")
        set_style(ttk.Style(self))
        self.status = self.build_toolbar()
        self.notes = NoteList(self, client, self.open)
        self.notes.pack(side="left", fill="y")
        self.bind("<Control-n>", lambda _: self.create())
        for number in range(1, 10):
            self.bind(f"<Alt-Key-{number}>", partial(self.choose_value, number))
        self.protocol("WM_DELETE_WINDOW", self.leave)
        self.tk.createfilehandler(client, tk.READABLE, lambda *_: client.pump())
        self.show_status()

    def build_toolbar(self):
        bar = ttk.Frame(self, padding=6)
        bar.pack(fill="x")
        actions = {
            "New": self.create,
            "Delete": self.delete,
            "Undo": lambda: self.note and self.note.body.buffer.undo(),
            "Redo": lambda: self.note and self.note.body.buffer.redo(),
        }
        for text, action in actions.items():
            ttk.Button(bar, text=text, command=action, takefocus=False).pack(side="left", padx=2)
        status = ttk.Label(bar, padding=(6, 0))
        status.pack(side="right")
        return status

    def open(self, doc):
        if self.note and self.note.doc != doc:
            self.note.destroy()
            self.note = None
        if doc and not self.note:
            self.note = Note(self, self.client, doc, self.user)
            self.note.pack(fill="both", expand=True)
            (self.note.body if self.notes.titles[doc] else self.note.entry).focus_set()

    def create(self):
        doc = f"{PREFIX}{time.time_ns()}"
        self.client.pipeline.apply(doc, [{"op": "ensure", "path": "/body", "type": "text"}])
        self.notes.show(doc, None)
        self.notes.selection_set(doc)

    def delete(self):
        if self.note:
            self.client.pipeline.delete(self.note.doc)

    def choose_value(self, number, _event):
        if self.note:
            self.note.conflicts.choose(number)

    def show_status(self):
        state = "connected" if self.client.connected else "waiting for the daemon"
        self.status.configure(text=f"{self.user} · {state}")
        self.after(500, self.show_status)

    def leave(self):
        question = "The daemon is away, so your last edits are not saved. Quit anyway?"
        if self.client.connected:
            self.client.flush()
        elif not messagebox.askokcancel("Notes", question):
            return
        self.destroy()


def set_style(style):
    style.theme_use("clam")
    style.configure(".", background="#e5e7eb")
    style.configure("TButton", background="white", relief="flat", padding=(10, 3), width=0)
    style.configure("Treeview", background="#f3f4f6", fieldbackground="#f3f4f6", rowheight=32)
    style.layout("Treeview", [("Treeview.treearea", {"sticky": "nsew"})])
    style.map("Treeview", background=[("selected", "#2563eb")], foreground=[("selected", "white")])


def main():
    parser = argparse.ArgumentParser(description="Shared notes.")
    parser.add_argument("--user", help="the name on your cursor (default: this device's)")
    parser.add_argument("--geometry", default="760x480")
    options = parser.parse_args()
    try:
        client = Client(name=f"notes-{uuid.uuid4()}", reconnect=math.inf)
    except CrdtdError as error:
        sys.exit(str(error))
    app = App(client, options.user or client.status()["device"]["name"])
    app.geometry(options.geometry)
    app.mainloop()


if __name__ == "__main__":
    main()
