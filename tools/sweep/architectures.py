"""Makes a module and its inputs from the name of an architecture, for each library."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

Example = tuple[Any, tuple[Any, ...]]

# Values for the fields that configurations have, and for each entry of those that are lists.
SMALL = dict(
    hidden_size=32,
    d_model=32,
    n_embd=32,
    embed_dim=32,
    dim=32,
    emb_dim=32,
    embedding_size=32,
    word_embed_proj_dim=32,
    projection_dim=32,
    pooler_hidden_size=32,
    output_hidden_size=32,
    intermediate_size=48,
    d_ff=48,
    ffn_dim=48,
    d_inner=48,
    hidden_dim=48,
    encoder_ffn_dim=48,
    decoder_ffn_dim=48,
    moe_intermediate_size=16,
    shared_expert_intermediate_size=16,
    ffn_hidden_size=48,
    shared_intermediate_size=16,
    intermediate_size_mlp=48,
    num_hidden_layers=2,
    num_layers=2,
    n_layer=2,
    n_layers=2,
    encoder_layers=1,
    decoder_layers=1,
    num_decoder_layers=1,
    num_attention_heads=4,
    num_heads=4,
    n_head=4,
    n_heads=4,
    encoder_attention_heads=4,
    decoder_attention_heads=4,
    num_key_value_heads=4,
    head_dim=8,
    d_kv=8,
    d_head=8,
    rotary_dim=4,
    vocab_size=128,
    entity_vocab_size=16,
    max_position_embeddings=96,
    n_positions=96,
    num_experts=4,
    num_local_experts=4,
    n_routed_experts=4,
    num_experts_per_tok=2,
    n_group=1,
    topk_group=1,
    first_k_dense_replace=1,
    kv_lora_rank=8,
    q_lora_rank=8,
    qk_rope_head_dim=8,
    qk_nope_head_dim=8,
    v_head_dim=8,
    sliding_window=4,
    num_queries=6,
    pad_token_id=0,
    bos_token_id=1,
    eos_token_id=2,
    decoder_start_token_id=1,
    max_source_positions=16,
    max_target_positions=16,
    num_conv_pos_embeddings=16,
    num_conv_pos_embedding_groups=4,
    attention_hidden_size=32,
)
STAGES = dict(depths=1, hidden_sizes=16, embed_dims=16, conv_dim=8, num_heads=2, num_attention_heads=2)


def shrunk(kind: Any) -> dict[str, Any]:
    """The arguments of a configuration class that make it small."""
    given: dict[str, Any] = {}
    for key, value in kind().to_dict().items():
        if isinstance(value, dict) and key in getattr(kind, "sub_configs", {}):
            inner = getattr(kind(), key)
            given[key] = {**shrunk(type(inner)), "model_type": inner.model_type}
        elif key in SMALL and type(value) is int:
            given[key] = SMALL[key]
        elif key in STAGES and isinstance(value, (list, tuple)) and all(type(v) is int for v in value):
            given[key] = [STAGES[key]] * len(value)
        elif (
            key == "image_size"
            and type(value) is int
            and type(patch := getattr(kind(), "patch_size", 0)) is int
            and patch >= 14
        ):
            given[key] = 2 * patch
    return given


class Flat(nn.Module):  # type: ignore[misc]
    """Takes tensors in order and returns the leading tensors of the result."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *given: Any) -> tuple[Any, ...]:
        result = self.model(**dict(zip(self.names, given, strict=True))) if self.names else self.model(*given)
        values = result.values() if hasattr(result, "values") and not torch.is_tensor(result) else [result]
        return tuple(t for v in values for t in tree_leaves(v) if torch.is_tensor(t))[:3]


def transformer(name: str) -> Example:
    import transformers

    kind = transformers.CONFIG_MAPPING[name]
    config = kind(**shrunk(kind))
    config.use_cache = False
    with torch.device("meta"):
        assert sum(p.numel() for p in transformers.AutoModel.from_config(config).parameters()) < 8e6, "too large"
    model = transformers.AutoModel.from_config(config).float()
    takes, main = inspect.signature(model.forward).parameters, model.main_input_name
    vision = getattr(config, "vision_config", None) or config
    side = getattr(vision, "image_size", 64)
    side = list(side) if isinstance(side, (list, tuple)) else [side, side]
    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 6:] = 0
    makers: dict[str, Callable[[], Any]] = dict(
        input_ids=lambda: torch.randint(3, 100, (2, 9)),
        pixel_values=lambda: torch.randn(2, getattr(vision, "num_channels", 3), *side),
        input_values=lambda: torch.randn(2, 2000),
        input_features=lambda: torch.randn(2, config.num_mel_bins, 32),
    )
    given = {main: makers[main]()}
    if hasattr(model, "get_image_features") and hasattr(model, "get_text_features"):
        given = {key: makers[key]() for key in ("input_ids", "pixel_values")}
    if "input_ids" in given and "attention_mask" in takes:
        given["attention_mask"] = mask
    if "decoder_input_ids" in takes:
        given["decoder_input_ids"] = torch.randint(3, 100, (2, 5))
    return Flat(model, list(given)), tuple(given.values())


def timm_model(name: str) -> Example:
    import timm

    model = timm.create_model(name)
    return Flat(model, []), (torch.randn(1, *model.default_cfg["input_size"]),)


def graph_layer(name: str) -> Example:
    import torch_geometric.nn as g

    x, edges, wide = torch.randn(12, 8), torch.randint(0, 12, (2, 40)), torch.rand(40, 3)
    batch = torch.tensor([0] * 5 + [1] * 7)
    special: dict[str, Callable[[], Example]] = dict(
        EdgeConv=lambda: (g.EdgeConv(nn.Sequential(nn.Linear(16, 8), nn.ReLU())), (x, edges)),
        ChebConv=lambda: (g.ChebConv(8, 8, 3), (x, edges)),
        APPNP=lambda: (g.APPNP(3, 0.1), (x, edges)),
        GatedGraphConv=lambda: (g.GatedGraphConv(8, 2), (x, edges)),
        NNConv=lambda: (g.NNConv(8, 4, nn.Linear(3, 32)), (x, edges, wide)),
        AGNNConv=lambda: (g.AGNNConv(), (x, edges)),
        GMMConv=lambda: (g.GMMConv(8, 8, 3, 2), (x, edges, wide)),
        CGConv=lambda: (g.CGConv(8, 3), (x, edges, wide)),
        RGCNConv=lambda: (g.RGCNConv(8, 8, 3), (x, edges, torch.randint(0, 3, (40,)))),
        LGConv=lambda: (g.LGConv(), (x, edges)),
        PNAConv=lambda: (
            g.PNAConv(8, 8, ["mean", "min", "max", "std"], ["identity", "amplification"], torch.arange(6)),
            (x, edges),
        ),
        TopKPooling=lambda: (g.TopKPooling(8), (x, edges)),
        SAGPooling=lambda: (g.SAGPooling(8), (x, edges)),
        GraphNorm=lambda: (g.GraphNorm(8), (x, batch)),
        Set2Set=lambda: (g.Set2Set(8, 2), (x, batch)),
    )
    layer, inputs = special[name]() if name in special else (getattr(g, name)(8, 8), (x, edges))
    return Flat(layer, []), inputs


def diffuser(name: str) -> Example:
    import diffusers as d

    x, t, text = torch.randn(1, 4, 8, 8), torch.tensor([3.0]), torch.randn(1, 5, 16)
    blocks = dict(block_out_channels=(8, 16), layers_per_block=1, norm_num_groups=4)
    makers: dict[str, Callable[[], tuple[Any, dict[str, Any]]]] = dict(
        unet=lambda: (
            d.UNet2DConditionModel(
                8,
                down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
                cross_attention_dim=16,
                up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
                attention_head_dim=2,
                **blocks,
            ),
            dict(sample=x, timestep=t, encoder_hidden_states=text),
        ),
        vae=lambda: (
            d.AutoencoderKL(4, 4, ("DownEncoderBlock2D",) * 2, ("UpDecoderBlock2D",) * 2, **blocks),
            dict(sample=x),
        ),
        dit=lambda: (
            d.DiTTransformer2DModel(2, 8, 4, num_layers=1, sample_size=8, num_embeds_ada_norm=10),
            dict(hidden_states=x, timestep=t, class_labels=torch.tensor([1])),
        ),
        flux=lambda: (
            d.FluxTransformer2DModel(1, 4, None, 1, 1, 16, 2, 16, 16, axes_dims_rope=(4, 4, 8)),
            dict(
                hidden_states=torch.randn(1, 6, 4),
                encoder_hidden_states=text,
                pooled_projections=torch.randn(1, 16),
                timestep=t,
                img_ids=torch.rand(6, 3),
                txt_ids=torch.rand(5, 3),
            ),
        ),
        sd3=lambda: (
            d.SD3Transformer2DModel(8, 2, 4, 2, 8, 2, 16, 16, 16, 4, 8),
            dict(hidden_states=x, encoder_hidden_states=text, pooled_projections=torch.randn(1, 16), timestep=t),
        ),
        wan=lambda: (
            d.WanTransformer3DModel((1, 2, 2), 2, 12, 4, 4, 16, 16, 16, 1, rope_max_seq_len=16),
            dict(hidden_states=torch.randn(1, 4, 2, 8, 8), timestep=t, encoder_hidden_states=text),
        ),
    )
    model, given = makers[name]()
    return Flat(model, list(given)), tuple(given.values())


def torch_layer(name: str) -> Example:
    x = torch.randn(2, 5, 8)
    makers: dict[str, Callable[[], Example]] = dict(
        lstm=lambda: (nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True), (x,)),
        gru=lambda: (nn.GRU(8, 6), (x,)),
        rnn=lambda: (nn.RNN(8, 6), (x,)),
        lstm_cell=lambda: (nn.LSTMCell(8, 6), (x[0],)),
        transformer=lambda: (nn.Transformer(8, 2, 1, 1, 16, batch_first=True), (x, x + 1)),
        attention=lambda: (nn.MultiheadAttention(8, 2), (x, x + 1, x + 2)),
        bilinear=lambda: (nn.Bilinear(8, 8, 3), (x, x + 1)),
        cross_entropy=lambda: (nn.CrossEntropyLoss(label_smoothing=0.1), (x[0], torch.tensor([1, 0, -100, 7, 3]))),
        fold=lambda: (nn.Sequential(nn.Unfold(2), nn.Fold((5, 8), 2)), (x[None],)),
        instance_norm=lambda: (nn.InstanceNorm1d(5, affine=True), (x,)),
        weight_norm=lambda: (nn.utils.parametrizations.weight_norm(nn.Conv1d(5, 4, 3)), (x,)),
    )
    layer, inputs = makers[name]()
    return Flat(layer, []), inputs


LIBRARIES = dict(transformers=transformer, timm=timm_model, pyg=graph_layer, diffusers=diffuser, nn=torch_layer)
