import nbformat

from feedlab.cli.server import STATE, VIEW, without_dead_views


def test_a_view_is_dropped_unless_the_notebook_keeps_its_widgets_state(tmp_path):
    def shown(model):
        data = {VIEW: {"model_id": model}, "text/plain": model}
        return nbformat.v4.new_output("display_data", data)

    outputs = [shown("dead"), shown("kept"), nbformat.v4.new_output("stream", text="hello")]
    cells = [nbformat.v4.new_markdown_cell(), nbformat.v4.new_code_cell(outputs=outputs)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    notebook.metadata.widgets = {STATE: {"state": {"kept": {}}}}
    without_dead_views({"type": "notebook", "content": notebook}, tmp_path)
    dead, kept, stream = notebook.cells[1].outputs
    assert (dead.data, VIEW in kept.data, stream.text) == ({"text/plain": "dead"}, True, "hello")


def test_other_models_pass_unchanged(tmp_path):
    for model in [{"type": "file", "content": VIEW}, {"type": "notebook", "content": None}, {}]:
        assert without_dead_views(dict(model), tmp_path) == model
