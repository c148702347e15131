from absl import app, flags


def define(values):
    flags.DEFINE_float("lr", 1.0, "", flag_values=values)
    flags.DEFINE_string("note", "unset", "", flag_values=values)
    flags.DEFINE_boolean("augment", True, "", flag_values=values)
    flags.DEFINE_list("tags", ["unset"], "", flag_values=values)
    return values


def main(argv):
    from fitting import fit

    data, seed, out = argv[1:]
    settings = {name: flags.FLAGS[name].value for name in ("lr", "note", "augment", "tags")}
    fit(settings, data, int(seed), out)


if __name__ == "__main__":
    define(flags.FLAGS)
    app.run(main)
