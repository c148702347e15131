import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--data")
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
parser.add_argument("--lr", type=float, default=1.0)
parser.add_argument("--note", default="unset")
parser.add_argument("--augment", action=argparse.BooleanOptionalAction, default=True)
parser.add_argument("--bounds", type=float, nargs="*", default=[9.0])
parser.add_argument("--tags", nargs="*", default=["unset"])

if __name__ == "__main__":
    from fitting import fit

    settings = vars(parser.parse_args())
    fit(settings, settings.pop("data"), settings.pop("seed"), settings.pop("out"))
