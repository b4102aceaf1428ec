"""A GPU that computes wrongly is refused at its first use."""

from functools import partial

import numpy as np
import pytest

from gputrees import GradientBoostingRegressor
from gputrees_backends import devices
from gputrees_backends.cuda import compiler, self_check
from gputrees_backends.cuda.runtime import GpuFullError
from gputrees_backends.cuda.self_check import FaultyGpuError, fault_of
from tests.emulator.build import kernel_names, written_kernels
from tests.emulator.gpu import EmulatedGpu, install
from tests.support import assert_same_model, messy_table

pytestmark = pytest.mark.emulated
X, SIGNAL = messy_table(200)
Model = partial(GradientBoostingRegressor, n_estimators=2, random_state=0)


class BrokenGpu(EmulatedGpu):
    """It never runs one kernel; or it miscompiles a piece of code; or it raises an error for every one."""

    def __init__(self, idle=None, swap=("", ""), error=None):
        super().__init__()
        self.idle, self.swap, self.error = idle, swap, error

    def load(self, source, name, shared_bytes):
        if self.error:
            raise self.error
        return super().load(source.replace(*self.swap), name, shared_bytes)

    def launch(self, kernel, *given):
        if kernel.name != self.idle:
            super().launch(kernel, *given)


@pytest.fixture
def use(emulator, monkeypatch):
    monkeypatch.setattr(self_check, "fault_of", fault_of)
    monkeypatch.setattr(devices, "LEAST_GPU_WORK", 1)
    return lambda gpu: install(gpu, monkeypatch, trusted=False) or gpu


def test_a_sound_gpu_passes_every_kernel_once(use):
    gpu = use(EmulatedGpu())
    assert devices.choose_backend("cuda", 1, None, 0).name == "cuda:0"
    assert set(gpu.calls) >= {name for source in gpu.sources for name in kernel_names(source)} >= written_kernels()
    gpu.calls.clear()
    assert devices.choose_backend("auto", 1, None, 1).name == "cuda:0"
    assert not gpu.calls


def test_a_kernel_that_does_nothing_is_noticed(use):
    # Without `shorten_steps`, the walk would leave its arrays: an error on a GPU, but the end of this process.
    for name in sorted(written_kernels() - {"shorten_steps"} | {"each", "each_team"}):
        assert "wrong results" in (fault_of(BrokenGpu(idle=name)) or ""), name


@pytest.mark.parametrize(
    ("swap", "what"),
    [
        (("(u64)amount + before", "(u64)amount"), "histograms"),
        (("own_edges[at] < value", "own_edges[at] < (value < 1e-38 ? 0 : value)"), "bins"),
    ],
    ids=["a lost carry", "flushed denormals"],
)
def test_a_miscompiled_kernel_is_an_error_for_cuda_and_a_warning_for_auto(use, swap, what):
    use(BrokenGpu(swap=swap))
    with pytest.raises(FaultyGpuError, match=f'GPU 0 failed .* self-check.*wrong results in {what}.*device="cpu"'):
        Model(device="cuda").fit(X, SIGNAL)
    with pytest.warns(RuntimeWarning, match="self-check.*The CPU is used instead"):
        model = Model().fit(X, SIGNAL)
    assert model.device_ == "cpu"
    assert_same_model(model, expected := Model(device="cpu").fit(X, SIGNAL))
    with pytest.warns(RuntimeWarning, match="self-check"):
        np.testing.assert_array_equal(model.set_params(device="cuda").predict(X), expected.predict(X))


def test_a_compilers_error_is_passed_on(use):
    use(BrokenGpu(error=compiler.CompileError("NVRTC could not compile for sm_999")))
    with pytest.raises(FaultyGpuError, match="CompileError: NVRTC could not compile for sm_999"):
        Model(device="cuda").fit(X, SIGNAL)


def test_a_lack_of_memory_is_not_held_against_a_gpu(use):
    gpu = use(BrokenGpu(error=GpuFullError("full")))
    with pytest.raises(MemoryError):
        fault_of(gpu)
    gpu.error = None
    assert fault_of(gpu) is None
