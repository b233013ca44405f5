#!/bin/bash
# The three embedders, with one model, against a real Ollama. Needs cairn, ollama and the Python requirements.
here=$(dirname "$0")
source "$here/common.sh"

export OLLAMA_HOST=127.0.0.1:18434 OLLAMA_MODELS=$scratch/models OLLAMA_NO_CLOUD=1
python - "$scratch/minilm" <<'END'
import json, shutil, sys
from pathlib import Path
from huggingface_hub import snapshot_download

folder = Path(sys.argv[1])
snapshot_download("sentence-transformers/all-MiniLM-L6-v2", local_dir=folder,
                  allow_patterns=["*.json", "vocab.txt", "model.safetensors"])
# Ollama reads the pooling from the top folder.
shutil.rmtree(folder / "1_Pooling")
modules = json.loads((folder / "modules.json").read_text())
modules[1]["path"] = "."
(folder / "modules.json").write_text(json.dumps(modules))
config = json.loads((folder / "config.json").read_text())
(folder / "config.json").write_text(json.dumps(config | {"pooling_mode_mean_tokens": True}))
(folder / "Modelfile").write_text("FROM .\n")
END
HOME=$scratch start ollama ollama serve
await ollama list
(cd "$scratch/minilm" && ollama create minilm 2>/dev/null)

mkdir "$scratch/notes"
echo "The database refused the connection after thirty seconds." >"$scratch/notes/outage"
echo "Whisk the eggs with sugar, and bake until golden." >"$scratch/notes/recipe"
export CAIRN_STORE=$scratch/store CAIRN_OLLAMA_URL=http://$OLLAMA_HOST CAIRN_OPENAI_URL=http://$OLLAMA_HOST
export XDG_CACHE_HOME=$scratch/cache
cairn save "$scratch/notes"
for embedder in ollama:minilm openai:minilm "local:$scratch/minilm" local:; do
  export CAIRN_EMBEDDER=${embedder%%:*} CAIRN_EMBED_MODEL=${embedder#*:}
  cairn analyze latest
  cairn search "dessert cooking" --limit 1 --json | tr -d '\n' | grep '"file": "recipe".*"source": "hybrid"'
  cairn connect latest "$scratch/notes" --query "postgres is down" --mode semantic --limit 1 | grep '^outage'
done

echo "the end of a passage that is longer than the model's context reaches the model"
mkdir "$scratch/dense"
{ seq -s, 100 380; echo "The volcano erupted, and lava buried the village under ash."; } | tr '\n' ' ' >"$scratch/dense/long"
echo "The hill stands near a quiet town." >"$scratch/dense/decoy"
cairn save "$scratch/dense"
for embedder in ollama:minilm "local:$scratch/minilm"; do
  export CAIRN_EMBEDDER=${embedder%%:*} CAIRN_EMBED_MODEL=${embedder#*:}
  cairn analyze latest
  cairn search "magma eruption" --mode semantic --limit 1 | grep long
done
cairn-proofs agree "$scratch/minilm" "$CAIRN_OLLAMA_URL" minilm

echo "a dead embedder leaves keyword search"
kill "${servers[@]}"
wait
CAIRN_EMBEDDER=ollama CAIRN_EMBED_MODEL=minilm cairn search eggs 2>&1 | grep "by keyword only"
