import numpy as np

from ascend_sim.core.dtypes import BF16
from ascend_sim.planning.registry import find_operator
from tests.operators import attention_reference as reference
from tests.operators.record import Record, Tiled, exact
from tests.operators.records.attention import OLDER, SCALE, call_of, short_name

HALVES, ENDLESS = ("float16", "bfloat16"), dict.fromkeys(("pre_tokens", "next_tokens"), 2**63 - 1)


def record(name, values, oracle, tolerance=4, takes=HALVES):
    def calls(data):
        return [call_of(name, **values(data))] if data.dtype.name in takes else []

    def named(*arguments):
        """The outputs that are left out come last, so the inputs keep their places."""
        inputs = [p for p in find_operator(name).parameters if not p.is_output or p.name.endswith("Ref")]
        return oracle(**dict(zip(map(short_name, inputs), arguments, strict=False)))

    return Record(name, calls, named, tolerance, 1, absent_on=OLDER, takes=takes)


def parts(data):
    lse = [data.tensor(3, dtype="float32") for _ in range(3)]
    lse[1][0] = np.inf
    outputs = {"out": data.out((3, 8)), "lse_out": data.out([3], "float32")}
    return {"lse": lse, "local_out": [data.tensor((3, 8)) for _ in lse], "update_type": 1} | outputs


def joined(lse, local_out, **_):
    sums = np.where(np.isinf(lse), 0, np.exp(lse))
    return np.einsum("pr,prd->rd", sums / sums.sum(0), local_out), np.log(sums.sum(0))


def two_halves(data):
    """Sequences of 1 and 2 tokens, whose statistics lie head by head."""
    values = {"input_layout": "TND", "input_softmax_layout": "", "actual_seq_qlen": np.array([0, 1, 3])}
    for half in "prev", "cur":
        values[f"{half}_attn_out"] = data.tensor((3, 2, 64))
        values |= {f"{half}_softmax_{x}": data.tensor((3, 2, 1), 1, 2, "float32").repeat(8, 2) for x in ("max", "sum")}
    rows = data.out((3, 2, 8), "float32")
    return values | {"attn_out": data.out((3, 2, 64)), "softmax_max_out": rows, "softmax_sum_out": rows}


def ring(**x):
    first, second = (x[f"{half}_softmax_sum"] * np.exp(x[f"{half}_softmax_max"]) for half in ("prev", "cur"))
    share = (first / (first + second))[..., 0].ravel()[[0, 1, 2, 4, 3, 5]].reshape(3, 2, 1)
    peak = np.maximum(x["prev_softmax_max"], x["cur_softmax_max"])
    return x["prev_attn_out"] * share + x["cur_attn_out"] * (1 - share), peak, (first + second) / np.exp(peak)


#: Two packed sequences of 2 and 1 queries, over 3 and 20 keys in blocks of 16.
TABLE = np.array([[1, -1], [2, 0]], "int32")
RAGGED = {"actual_seq_lengths_query": np.array([2, 3], "int32"), "block_table": TABLE, "sparse_mode": 3} | ENDLESS
RAGGED |= dict.fromkeys(("actual_seq_lengths_key", "actual_seq_lengths_kv"), np.array([3, 20], "int32"))
RAGGED |= {"layout_query": "TND", "layout_key": "PA_BSND", "layout_kv": "PA_BSND"}


def seen(cache):
    """For each query, the keys that it may see."""
    return [cache[1, :2, 0], cache[1, :3, 0], np.concatenate([cache[2], cache[0]])[:20, 0]]


def indexed(data):
    half = "float16" if data.dtype == "int8" else None
    values = {"query": data.tensor((3, 8, 128)), "key": data.tensor((3, 16, 1, 128)), "sparse_count": 4}
    values |= {name: data.tensor((3, 8), 0.1, 1, half) for name in ("weights", "query_dequant_scale")}
    out = data.out((3, 1, 4), "int32")
    return (
        RAGGED
        | values
        | {"key_dequant_scale": data.tensor((3, 16, 1), 0.1, 1, half), "sparse_indices_out": out, "out": out}
    )


def best(query, key, weights, query_dequant_scale=None, key_dequant_scale=None, **_):
    if key_dequant_scale is not None:
        query, key = query * query_dequant_scale[..., None], key * key_dequant_scale[..., None]
    scores = [w @ np.maximum(q @ k.T, 0) for q, k, w in zip(query, seen(key), weights, strict=True)]
    return np.array([[[*np.argsort(-x), -1, -1][:4]] for x in scores])


#: Keys after a -1 do not count, nor do those after the query.
LISTED, CHOSEN = np.array([[[1, 2, 0]], [[2, -1, 0]], [[19, 2, 16]]], "int32"), [[1, 0], [2], [19, 2, 16]]


def selected(data):
    values = {"query": data.tensor((3, 2, 512), -1, 1), "query_rope": data.tensor((3, 2, 64), -1, 1)}
    values |= {
        name: data.tensor((3, 16, 1, 64 if "rope" in name else 512), -1, 1) for name in ("key", "value", "key_rope")
    }
    values |= {"sparse_indices": LISTED, "sparse_block_size": 1, "attention_mode": 2}
    return RAGGED | values | {"attention_out": data.out((3, 2, 512))}


def attended(query, key, value, query_rope, key_rope, **_):
    query, key = np.concatenate([query, query_rope], -1), np.concatenate([key, key_rope], -1)
    rows = zip(query, seen(key), seen(value), CHOSEN, strict=True)
    return np.stack(
        [reference.attention(*(x[None, None] for x in (q, k[at], v[at])), SCALE)[0][0, 0] for q, k, v, at in rows]
    )


def quantized_cache(name, dtype):
    def values(data):
        x = selected(data)
        scales = (2.0 ** data.tensor((3, 16, 1, 4), -4, -1, "int32")).astype("float32")
        pieces = data.tensor((3, 16, 1, 512), dtype="int8"), x["key_rope"].astype(dtype), scales
        cache = np.concatenate([piece.view("int8") for piece in pieces], -1)
        modes = {"key_quant_mode": 2, "value_quant_mode": 2, "quant_scale_repo_mode": 1, "tile_size": 128}
        query = np.concatenate([x["query"], x["query_rope"]], -1)
        return x | modes | {"query": query, "key": cache, "value": cache, "rope_head_dim": 64}

    def oracle(query, key, **_):
        latent = key[..., :512] * exact(key[..., 640:].view("float32")).repeat(128, -1)
        return attended(query[..., :512], latent, latent, query[..., 512:], exact(key[..., 512:640].view(dtype)))

    return record(name, values, oracle, takes=(dtype.name,))


BLOCKS = np.array([[[[1, 0], [1, 1]], [[0, 1], [1, 0]]]], "int8")
HIDDEN = BLOCKS.repeat(2, 2).repeat(128, 3)[..., :3, :130] == 0


def blocked(data):
    q, k, v, dy = (data.tensor((1, *shape, 128), -1, 1) for shape in [(2, 3), (1, 130), (1, 130), (2, 3)])
    values = {"query": q, "key": k, "value": v, "dout": dy, "block_sparse_mask": BLOCKS, "block_shape": [2, 128]}
    values |= {"q_input_layout": "BNSD", "kv_input_layout": "BNSD", "num_key_value_heads": 1, "softmax_lse_flag": 1}
    return values | {"attention_out": data.out(q.shape), "softmax_lse": data.out((1, 2, 3, 1), "float32")}


def over_blocks(query, key, value, **_):
    out, peak, total = reference.attention(query, key, value, SCALE, HIDDEN)
    return out, peak + np.log(total)


def blocked_backward(data):
    x = blocked(data)
    out, lse = over_blocks(*(exact(x[name]) for name in ("query", "key", "value")))
    saved = {"attention_out": out.astype(data.dtype), "softmax_lse": lse.astype("float32")}
    return x | saved | {f"d{name[0]}": data.out(x[name].shape) for name in ("query", "key", "value")}


def block_gradients(query, key, value, dout, **_):
    return reference.gradients(query, key, value, dout, SCALE, HIDDEN)[:3]


def prolog(data):
    shapes = {"weight_dq": (1024, 1536), "weight_uq_qr": (1536, 192), "weight_dkv_kr": (1024, 576)}
    values = {name: data.tensor(shape, -0.05, 0.05).view(Tiled) for name, shape in shapes.items()}
    shapes = {"token_x": (2, 1024), "rmsnorm_gamma_cq": 1536, "rmsnorm_gamma_ckv": 512, "rope_sin": (2, 64)}
    shapes |= {"rope_cos": (2, 64), "kv_cache_ref": (2, 16, 1, 512), "kr_cache_ref": (2, 16, 1, 64)}
    values |= {name: data.tensor(shape, -1, 1) for name, shape in shapes.items()}
    values |= {"weight_uk": data.tensor((1, 128, 512), -0.1, 0.1), "cache_index": np.array([-1, 19])}
    values |= {"cache_mode": "PA_BSND", "qc_qr_scale": 0.5, "kc_scale": 2.0, "rmsnorm_epsilon_cq": 0.1}
    return values | {
        "rmsnorm_epsilon_ckv": 0.2,
        "query_out": data.out((2, 1, 512)),
        "query_rope_out": data.out((2, 1, 64)),
    }


def prepared(**x):
    def normal(y, part):
        return y / np.sqrt((y**2).mean(1, keepdims=True) + x[f"rmsnorm_epsilon_{part}"]) * x[f"rmsnorm_gamma_{part}"]

    def turned(y):
        pairs = y[:, ::2] + 1j * y[:, 1::2]
        cos, sin = x["rope_cos"], x["rope_sin"]
        return np.hstack([(pairs * (cos + 1j * sin)[:, :32]).real, (pairs * (cos + 1j * sin)[:, 32:]).imag])

    up = normal(x["token_x"] @ x["weight_dq"], "cq") * x.get("qc_qr_scale", 1) @ x["weight_uq_qr"]
    down, latent, rope = x["token_x"] @ x["weight_dkv_kr"], x["kv_cache_ref"].copy(), x["kr_cache_ref"].copy()
    latent[1, 3, 0], rope[1, 3, 0] = normal(down[:, :512], "ckv")[1] * x.get("kc_scale", 1), turned(down[:, 512:])[1]
    return latent, rope, (up[:, :128] @ x["weight_uk"][0])[:, None], turned(up[:, 128:])[:, None]


RECORDS = [
    record("aclnnAttentionUpdate", parts, joined, takes=("float32", *HALVES)),
    record("aclnnRingAttentionUpdateV2", two_halves, ring, takes=("float32", *HALVES)),
    record("aclnnLightningIndexer", indexed, best),
    record("aclnnQuantLightningIndexer", indexed, best, takes=("int8",)),
    record("aclnnSparseFlashAttention", selected, attended),
    quantized_cache("aclnnKvQuantSparseFlashAttention", BF16),
    record("aclnnBlockSparseAttention", blocked, over_blocks),
    record("aclnnBlockSparseAttentionGrad", blocked_backward, block_gradients),
    record("aclnnMlaPrologV2WeightNz", prolog, prepared, takes=("bfloat16",)),
    record("aclnnMlaPrologV3WeightNz", prolog, prepared, takes=("bfloat16",)),
]
