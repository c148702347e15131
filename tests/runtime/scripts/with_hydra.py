import hydra
from fitting import fit
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

store = ConfigStore.instance()
store.store(group="opt", name="sgd", node={"kind": "sgd", "lr": 1.0})
store.store(group="opt", name="adam", node={"kind": "adam", "lr": 1.0})
defaults = {"data": "???", "seed": "???", "out": "???", "note": "unset", "clip": 1, "tags": []}
store.store(name="config", node={"defaults": [{"opt": "sgd"}, "_self_"], **defaults})


@hydra.main(config_name="config", version_base="1.3")
def main(config):
    settings = OmegaConf.to_container(config, resolve=True)
    fit(settings, settings.pop("data"), settings.pop("seed"), settings.pop("out"))


main()
