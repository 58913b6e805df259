"""Small components, in a module that a task can import."""

from pathlib import Path

from tfx import v1 as tfx
from tfx.dsl.component.experimental.annotations import OutputDict
from tfx.v1.dsl.components import InputArtifact, OutputArtifact, Parameter
from tfx.v1.types.standard_artifacts import Model, String

from tfx_bridge.bundle import pushed

versions_seen = []


@tfx.dsl.components.component
def Make(model: OutputArtifact[Model], text: Parameter[str], number: Parameter[int] = 0):
    Path(model.uri, "text").write_text(text)
    model.set_int_custom_property("number", number)
    model.set_string_custom_property("text", text)
    model.set_bool_custom_property("flag", True)
    model.set_float_custom_property("not_a_number", float("nan"))


@tfx.dsl.components.component
def Describe(model: InputArtifact[Model]) -> OutputDict(description=str):
    text = Path(model.uri, "text").read_text()
    return {"description": f"{text}|{model.get_custom_property('number')!r}"}


@tfx.dsl.components.component
def Echo(out: OutputArtifact[String], text: Parameter[str]):
    out.value = text


@tfx.dsl.components.component
def Measure(model: InputArtifact[Model]) -> OutputDict(length=int):
    return {"length": len(model.get_string_custom_property("text"))}


@tfx.dsl.components.component
def NoteLength(model: InputArtifact[Model], out: OutputArtifact[Model]):
    out.set_int_custom_property("length", len(model.get_string_custom_property("text")))


@tfx.dsl.components.component
def NoExamples(examples: OutputArtifact[tfx.types.standard_artifacts.Examples]):
    examples.split_names = '["train", "eval"]'


@tfx.dsl.components.component
def PushedVersion(model: InputArtifact[Model], out: OutputArtifact[Model]):
    version = model.get_string_custom_property(pushed.VERSION)
    versions_seen.append(None if pushed.is_absent(model) else version)


def run_fn_with_a_large_property(fn_args):
    fn_args.model_properties["text"] = "é" * 90_000
    fn_args.model_properties["loss"] = 0.25
    tfx.dsl.io.fileio.makedirs(fn_args.serving_model_dir)
