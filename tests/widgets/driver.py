"""A user of the widgets, on a real kernel with no browser."""

from itertools import count

VIEW = "application/vnd.jupyter.widget-view+json"


class User:
    def __init__(self, kernel, server):
        self.kernel, self.server = kernel, server
        self._cells = count(1)

    def set_up(self, select=True, **how):
        lines = ["%load_ext notebook_chat", f"%chat connect lab {self.server.url()}"]
        result = self.run("\n".join([*lines, "%chat model lab/a" * select]), **how)
        assert result.status == "ok", result.error
        return self

    def start(self, code, cell_id=None, **how):
        cell_id = f"cell-{next(self._cells)}" if cell_id is None else cell_id
        return self.kernel.start(code, cell_id, **how)

    def run(self, code, cell_id=None, **how):
        return self.kernel.wait(self.start(code, cell_id, **how))

    def until(self, predicate):
        return self.kernel.pump_until(predicate, timeout=30)

    def settle(self):
        """Returns when the kernel has dealt with all that was sent, and redrawn."""
        self.kernel.value("0")
        self.kernel.value("0")

    def open_widgets(self):
        self.kernel.widgets("")
        return self.kernel._widgets

    def open_count(self):
        """Styles aside, of which there is one for each kind of widget."""
        return sum(state["_view_name"] != "StyleView" for state in self.open_widgets().values())

    def shown(self):
        """Id -> state of each widget that some output shows, from top to bottom."""
        widgets, found = self.open_widgets(), {}

        def walk(widget_id):
            if state := widgets.get(widget_id):
                found[widget_id] = state
                for child in state.get("children", ()):
                    walk(child.removeprefix("IPY_MODEL_"))

        for result in self.kernel._results.values():
            for view in result.data(VIEW):
                walk(view["model_id"])
        return found

    def labelled(self, description):
        return [
            key for key, state in self.shown().items() if state.get("description") == description
        ]

    def find(self, description, index=-1):
        return self.until(lambda: self.labelled(description))[index]

    def state(self, description, index=-1):
        return self.open_widgets()[self.find(description, index)]

    def text(self, css_class=None):
        return "\n".join(
            state["value"]
            for state in self.shown().values()
            if state["_model_name"].startswith("HTML") and "nbc-sheet" not in state["_dom_classes"]
            if css_class is None or css_class in state["_dom_classes"]
        )

    def sees(self, text, css_class=None):
        self.until(lambda: text in self.text(css_class))

    def click(self, description):
        self.kernel.click(self.find(description))

    def set(self, description, value):
        self.kernel.set_widget(self.find(description), value=value)

    def choose(self, description, label, index=-1):
        self.until(lambda: label in self.state(description, index)["_options_labels"])
        position = self.state(description, index)["_options_labels"].index(label)
        self.kernel.set_widget(self.find(description, index), index=position)

    def pick(self, route, index=-1):
        self.choose("Model", route, index)

    def selected(self):
        """What each model dropdown shows."""
        states = map(self.open_widgets().get, self.labelled("Model"))
        return [state["_options_labels"][state["index"]] for state in states]

    def models_asked(self):
        return [request.model for request in self.server.requests]


def reply_of(result):
    return "".join(result.data("text/plain"))
