"""A module and a run: what the results keep of it, and the module that they describe."""

import hashlib
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.library.further_effects import OWN_AXES
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.module import Demeter2, sparse_tensor
from torchdemeter.models.demeter.presets import Precisions, model_preset
from torchdemeter.results.further_effects import read_further
from torchdemeter.results.reader import Results

# Where the results keep each term of the module.
STORED_AS = {
    "gene_mean": "genes/mean_effect",
    "gene_spread": "genes/spread",
    "seed_mean": "seeds/mean_effect",
    "seed_spread": "seeds/spread",
    "further_mean": "further/mean_effect",
    "further_spread": "further/spread",
    "gene_efficacy": "hairpins/gene_efficacy",
    "seed_efficacy": "hairpins/seed_efficacy",
    "off_target": "hairpins/off_target",
    "hairpin_noise": "hairpins/noise_factor",
    "offset_variance": "hairpins/unfitted_variance",
    "hairpin_offset": "hairpin_offsets/mean",
    "screen_signal": "lines/screen_signal",
    "screen_scale": "screens/scale",
    "screen_offset": "screens/offset",
    "noise_variance": "screens/noise_variance",
}
OVERRIDABLE = ("forward", "likelihood", "deviation_prior", "noise")


def require_same_axes(module: Demeter2, screens: Screens) -> None:
    if not isinstance(module, Demeter2):
        raise InputError(f"{module!r} is not a module. Make one with Demeter2.from_screens(screens), or a subclass's.")
    library, mend = screens.library, "Make it with from_screens, from these screens."
    batches = np.array([batch.name for batch in screens.batches], object)
    names = (library.hairpins, library.genes, library.seeds, screens.lines, batches)
    for axis, labels in zip(OWN_AXES, names, strict=True):
        if not np.array_equal(module.labels(axis), labels):
            raise InputError(f"The module has the {axis} {some(module.labels(axis))}, not {some(labels)}. {mend}")
    for members, batch in zip(module.in_batch.cpu().numpy(), screens.batches, strict=True):
        if not np.array_equal(np.flatnonzero(members), batch.hairpins):
            raise InputError(f"The module has other hairpins in the batch {batch.name}. {mend}")
    genes, expected = module.gene_incidence.cpu(), sparse_tensor(library.gene_incidence, torch.device("cpu"))
    if not torch.equal(genes.indices(), expected.indices()):
        raise InputError(f"The module's hairpins have other targets. {mend}")


def described(module: Demeter2) -> dict[str, Any]:
    """What the run's record says of a module that is not the usual one. The class's name is never imported."""
    about = {
        "overrides": [method for method in OVERRIDABLE if module.overrides(method)],
        "parameters": list(module.own_parameters()),
        "effects": list(dict.fromkeys(module.further.names)),
        "without": sorted(module.preset.without),
    }
    return {"class": type(module).__name__, **about} if any(about.values()) else {}


def definition_digest(module: Demeter2) -> str:
    """Of what decides a subclass's fit: its code, its data and its settings, but not the values that a fit trains."""
    trained = {id(parameter) for parameter in module.own_parameters().values()}
    classes = [kind for kind in type(module).__mro__ if kind not in Demeter2.__mro__]
    plain = vars(module.plain())
    attributes = {name: value for name, value in vars(module).items() if name not in plain}
    attributes |= {name: value for kind in classes for name, value in vars(kind).items() if not name.startswith("__")}
    attributes |= {name: value.shape if id(value) in trained else value for name, value in _own_state(module).items()}
    further = [module.further.names, module.further.labels, module.further_incidence]
    return _digest([described(module), further, sorted(attributes.items())])


def state_digest(module: Demeter2) -> str:
    """Of all that training can change."""
    return _digest([module.terms(), module.deviations, _own_state(module)])


def module_datasets(module: Demeter2) -> dict[str, Any]:
    """What `results.h5` keeps of the module beside its terms, by path."""
    datasets: dict[str, Any] = {f"priors/{name}": prior.cpu().numpy() for name, prior in module.priors.items()}
    for name, tensor in _own_state(module).items():
        if not tensor.is_sparse:
            datasets[f"subclass/{name}/values"] = tensor.detach().flatten().cpu().double().numpy()
            datasets[f"subclass/{name}/shape"] = np.array(tensor.shape, np.int64)
            datasets[f"subclass/{name}/type"] = str(tensor.dtype).removeprefix("torch.")
    if module.sizes["further"]:
        entries = module.further.incidence.tocoo()
        datasets |= {"further/id": module.further.labels, "further/name": module.further.names}
        datasets |= {"library/further": np.column_stack(entries.coords), "library/further_weights": entries.data}
    return datasets


def rebuild_module(results: Results, model: type[Demeter2] | Demeter2 | None, device: torch.device) -> Demeter2:
    """Return the module with the reported effects, in evaluation mode. One that is given is filled in place."""
    about = results.record.get("model", {})
    if model is None and about.get("overrides"):
        raise InputError(
            f"{results.path} was fitted with the subclass {about['class']}, and a file never names code to run. "
            f"Give the class: load(run, model={about['class']})."
        )
    module = model if isinstance(model, Demeter2) else _built(results, model or Demeter2)
    if differing := [axis for axis in OWN_AXES if not np.array_equal(module.labels(axis), results.labels(axis))]:
        raise InputError(f"The module and {results.path} differ in their {differing[0]}.")
    if model and (lacking := [name for name in about.get("overrides", []) if not module.overrides(name)]):
        raise InputError(f"{results.path} is of {about['class']}, whose {lacking[0]} {type(module).__name__} lacks.")
    settings = results.record["settings"]
    precisions = Precisions(**settings.get("precisions") or {})
    preset = model_preset(settings["preset"], precisions=precisions, without=about.get("without", ()))
    module.to(device).eval().start(preset, 1.0)
    module.priors |= {
        name: torch.from_numpy(results.array(f"priors/{name}")).to(device) for name in _in(results, "priors")
    }
    for name, path in STORED_AS.items():
        if results.has(path):
            term, stored = getattr(module, name).data, torch.from_numpy(results.array(path)).to(device)
            term.copy_(stored.where(stored.isfinite(), term))
    for name in _in(results, "subclass") if model else ():
        _restore_own(module, name, *(results.array(f"subclass/{name}/{part}") for part in ("values", "shape", "type")))
    _read_effects(module, results)
    return module


def _built(results: Results, kind: type[Demeter2]) -> Demeter2:
    if not (isinstance(kind, type) and issubclass(kind, Demeter2)):
        raise InputError(f"model: {kind!r} is not Demeter2 or a subclass of it.")
    members = (np.flatnonzero(~np.isnan(offsets)) for offsets in results.array("hairpin_offsets/mean"))
    batches = dict(zip(results.array("batches/id"), members, strict=True))
    return kind.from_library(results.library, results.array("lines/id"), batches, read_further(results))


def _read_effects(module: Demeter2, results: Results) -> None:
    """A blank is a deviation of zero, with its prior's SD."""
    kinds = [kind for kind in ("gene", "seed", "further") if results.has(f"{kind}_effect")]
    for lines in Ranks().line_runs(*module.deviations.shape):
        rows = slice(lines[0], lines[-1] + 1)
        effect, sd = (
            torch.from_numpy(
                np.hstack([results.scale.for_matrix(name).invert(results.array(name, rows)) for name in names])
            ).to(module.deviations)
            for names in ([f"{kind}_effect{suffix}" for kind in kinds] for suffix in ("", "_sd"))
        )
        module.deviations[rows] = (effect - module.effect_means().detach()).nan_to_num()
        module.effect_sd[rows] = sd.where(sd > 0, module.effect_spreads())


def _restore_own(module: Demeter2, name: str, values: np.ndarray, shape: np.ndarray, kind: str) -> None:
    """One that was added after the constructor comes back as a buffer."""
    stored, own = torch.from_numpy(values).view(shape.tolist()), _own_state(module).get(name)
    if own is not None and own.shape == stored.shape:
        own.data.copy_(stored)
    elif own is None and "." not in name and isinstance(dtype := getattr(torch, kind, None), torch.dtype):
        module.register_buffer(name, stored.to(module.in_batch.device, dtype))
    else:
        raise InputError(f"{type(module).__name__} has no {name} of shape {shape.tolist()}, as the run has.")


def _own_state(module: Demeter2) -> dict[str, torch.Tensor]:
    usual = {*module.terms(), *module.usual_buffers}
    return {name: tensor for name, tensor in [*module.named_parameters(), *module.named_buffers()] if name not in usual}


def _in(results: Results, group: str) -> list[str]:
    return list(results.file[group]) if results.has(group) else []


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[Any]:
    """Bytes that are the same in every process. Other kinds of object count by their type alone."""
    if isinstance(value, torch.Tensor) and value.is_sparse:
        value = [value.coalesce().indices(), value.coalesce().values()]
    if isinstance(value, torch.Tensor):
        yield value.detach().cpu().float().contiguous().numpy().ravel()
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
        yield str(array.tolist()).encode() if array.dtype == object else array.tobytes()
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _pieces(item)
    elif inspect.isfunction(value):
        yield from _pieces([value.__code__, value.__defaults__])
    elif inspect.iscode(value):
        yield from _pieces([value.co_code, value.co_consts, value.co_names])
    else:
        yield repr(value if isinstance(value, bytes | str | int | float) else type(value).__name__).encode()
