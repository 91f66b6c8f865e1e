"""A real OpenAI-compatible server on loopback: llama.cpp with a very small chat model."""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def gguf_file(folder: Path) -> Path:
    """Return the model's GGUF file in `folder`, downloading and converting it if need be."""
    target = folder / "smollm2-135m-instruct-q8_0.gguf"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _convert(Path(scratch, target.name))
            Path(scratch, target.name).replace(target)
    return target


def _convert(path):
    # Imported here, so that tests can be collected without these packages.
    import gguf
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])

    vocab, kind = tokenizer["model"]["vocab"], gguf.TokenType
    tokens = sorted(vocab, key=vocab.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([kind.CONTROL if t in special else kind.NORMAL for t in tokens])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(vocab[chat["bos_token"]])
    out.add_eos_token_id(vocab[chat["eos_token"]])
    out.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        data = stored.astype("float32")
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint pairs row i of a head with row i + half; llama.cpp pairs neighbours.
            data = data.reshape(-1, 2, half, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        dtype = gguf.GGMLQuantizationType["Q8_0" if data.ndim == 2 else "F32"]
        renamed = names.get_name(name, try_suffixes=[".weight"])
        out.add_tensor(renamed, gguf.quantize(data, dtype), raw_dtype=dtype)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


@contextmanager
def serving(gguf: Path):
    """Run `llama-server` on a free port and yield its base URL, which ends in /v1."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    # The four slots divide the context, so each has 2048 tokens.
    flags = f"--host 127.0.0.1 --port {port} --offline --threads 2 --parallel 4 --ctx-size 8192"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # ignores http_proxy
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = ["llama-server", "--model", gguf, *flags.split()]
        server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                # Refused, then 503, until the model is loaded.
                with suppress(OSError), direct.open(f"{url}/health", timeout=5):
                    break
                time.sleep(0.05)
            else:
                log.seek(0)
                raise RuntimeError(f"llama-server did not start:\n{log.read()[-4000:]}")
            yield f"{url}/v1"
        finally:
            server.kill()  # It has nothing to save.
            server.wait()


if __name__ == "__main__":
    print(gguf_file(Path(sys.argv[1])))
