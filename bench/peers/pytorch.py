"""PyTorch's side of the comparison: a child process that times itself.

Each request is a line of JSON on stdin and each reply a line on stdout. Tensors
follow the line that announces them, as raw bytes. See pytorch.go.
"""

import gc
import json
import platform
import sys
import time

import torch

REQUESTS, REPLIES = sys.stdin.buffer, sys.stdout.buffer
sys.stdout = sys.stderr  # a stray print must not end up among the replies


def receive(shape, dtype=torch.float32):
    tensor = torch.empty(shape, dtype=dtype)
    view = memoryview(tensor.numpy()).cast("B")
    if REQUESTS.readinto(view) != len(view):
        raise EOFError("a tensor was cut short")
    return tensor


def reply(tensors=(), **fields):
    REPLIES.write(json.dumps(fields).encode() + b"\n")
    for tensor in tensors:
        REPLIES.write(memoryview(tensor.numpy()).cast("B"))
    REPLIES.flush()


def cloned(tensors):
    return [t.clone() for t in tensors]


class Inputs:
    """A row's settings, weights and gradients, which its sides share."""

    def __init__(self, request):
        self.settings = request["Settings"]
        self.weights = [receive(shape) for shape in request["Shapes"]]
        micro_batches = range(self.settings["MicroBatches"])
        if rows := request["BatchRows"]:
            width = request["Shapes"][0][1]
            self.batches = [[receive((rows, width))] for _ in micro_batches]
            self.index = [
                [receive((1, rows), torch.int64) for _ in micro_batches]
                for _ in range(request["Windows"])
            ]
        else:
            self.batches = [[receive(shape) for shape in request["Shapes"]] for _ in micro_batches]
        # Users divide the loss by the number of micro-batches, so the mean is free.
        for batch in self.batches:
            torch._foreach_mul_(batch, request["Scale"])

    def adam(self):
        s = self.settings
        return {"lr": s["LearningRate"], "betas": (s["Beta1"], s["Beta2"]), "eps": s["Eps"]}


class Optimized:
    """A side whose moments are in a torch.optim optimizer."""

    def prepare(self):
        """Does what a backward pass would have done, off the clock."""

    def outcome(self):
        state = [self.optimizer.state[p] for p in self.params]
        return self.params + [s[key] for key in ("exp_avg", "exp_avg_sq") for s in state]


class Step(Optimized):
    def __init__(self, inputs):
        self.inputs = inputs
        self.params = cloned(inputs.weights)
        self.grads = cloned(inputs.batches[0])
        for p, g in zip(self.params, self.grads):
            p.grad = g
        self.optimizer = torch.optim.AdamW(
            self.params, **inputs.adam(), weight_decay=inputs.settings["WeightDecay"], fused=True
        )

    def call(self):
        self.optimizer.step()


class DirectStep:
    """The kernel behind fused=True, with one step counter for all tensors."""

    def __init__(self, inputs):
        self.inputs = inputs
        params, self.grads = cloned(inputs.weights), cloned(inputs.batches[0])
        means, squares = ([torch.zeros_like(p) for p in params] for _ in range(2))
        self.state = params + means + squares
        self.step, self.one = torch.zeros(()), torch.ones(())
        self.tensors = (params, self.grads, means, squares, [], [self.step] * len(params))
        s = inputs.settings
        self.options = {
            "lr": s["LearningRate"], "beta1": s["Beta1"], "beta2": s["Beta2"], "eps": s["Eps"],
            "weight_decay": s["WeightDecay"], "amsgrad": False, "maximize": False,
        }  # fmt: skip

    def prepare(self):
        pass

    def call(self, grad_scale=None):
        self.step.add_(self.one)
        torch._fused_adamw_(*self.tensors, **self.options, grad_scale=grad_scale)

    def outcome(self):
        return self.state


class Accumulating:
    """Autograd hands its first gradient over as .grad, so that one is free."""

    def prepare(self):
        torch._foreach_copy_(self.grads, self.inputs.batches[0])

    def accumulate(self):
        for batch in self.inputs.batches[1:]:
            torch._foreach_add_(self.grads, batch)


class Window(Accumulating, Step):
    def call(self):
        self.accumulate()
        torch.nn.utils.clip_grad_norm_(self.params, self.inputs.settings["MaxNorm"], foreach=True)
        self.optimizer.step()


class DirectWindow(Accumulating, DirectStep):
    """The kernel divides by grad_scale, which saves the clip its own pass."""

    def call(self):
        self.accumulate()
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(self.grads)))
        super().call(norm.div_(self.inputs.settings["MaxNorm"]).clamp_(min=1.0))


class SparseWindow(Optimized):
    """Adds up uncoalesced sparse gradients, as autograd does for an embedding."""

    def __init__(self, inputs):
        self.inputs = inputs
        self.params = cloned(inputs.weights)
        self.optimizer = torch.optim.SparseAdam(self.params, **inputs.adam())
        self.values = [batch[0] for batch in inputs.batches]
        self.windows = 0

    def sparse(self, index, values):
        return torch.sparse_coo_tensor(index, values, self.params[0].shape, check_invariants=False)

    def prepare(self):
        self.index = self.inputs.index[self.windows % len(self.inputs.index)]
        self.windows += 1
        self.grads = [self.sparse(i, v) for i, v in zip(self.index, self.values)]
        self.grads[0] = self.grads[0].clone()

    def total(self):
        total = self.grads[0]
        for g in self.grads[1:]:
            total.add_(g)
        return total

    def call(self):
        self.params[0].grad = self.total()
        self.optimizer.step()


class JoinedSparseWindow(SparseWindow):
    """Joins the micro-batches end to end, and leaves the sums to coalesce()."""

    def total(self):
        return self.sparse(torch.cat(self.index, dim=1), torch.cat(self.values))


SIDES = {
    side.__name__: side
    for side in (Step, DirectStep, Window, DirectWindow, SparseWindow, JoinedSparseWindow)
}


def repeat(side, length):
    """Returns the mean nanoseconds of the calls made in length, at least one."""
    clock, charged, calls = time.perf_counter_ns, 0, 0
    end = clock() + length
    while calls == 0 or clock() < end:
        side.prepare()
        begin = clock()
        side.call()
        charged += clock() - begin
        calls += 1
    return charged / calls


def turn(side, length, slow_call):
    """The same as Work.Turn in package rounds."""
    mean = repeat(side, length // 4)
    return repeat(side, length) if length > 0 and mean < slow_call else mean


def settle():
    """Waits for OpenMP's threads to stop spinning, or they would slow the next side."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.012)  # longer than a scheduler tick, at which CPU time is counted
        if time.process_time() - before < 0.001:
            return
    raise RuntimeError("PyTorch's threads never go idle: unset OMP_WAIT_POLICY and KMP_LIBRARY")


def serve():
    reply(Torch=torch.__version__, Python=platform.python_version(),
          Capability=torch.backends.cpu.get_cpu_capability())  # fmt: skip
    inputs, sides = None, {}
    for request in map(json.loads, REQUESTS):
        name = request.get("Side")
        match request["Op"]:
            case "load":
                inputs, sides = None, {}
                gc.collect()
                torch.set_num_threads(request["Threads"])
                inputs = Inputs(request)
                settle()
                reply()
            case "turn":
                if name not in sides:
                    sides[name] = SIDES[name](inputs)
                nanoseconds = turn(sides[name], request["Length"], request["SlowCall"])
                if torch.get_num_threads() > 1:
                    settle()
                reply(Nanoseconds=nanoseconds)
            case "outcome":
                reply(sides[name].outcome())


if __name__ == "__main__":
    gc.disable()
    with torch.inference_mode():
        serve()
