"""What a user would write for Transform and Trainer."""

import tensorflow as tf

from tfx_bridge.data import load_dataset


def preprocessing_fn(inputs):
    return {"group": inputs["group"], "label": inputs["label"], "row": inputs["wide"][:, :1] // 20}


def run_fn(fn_args):
    lexicon = load_dataset(fn_args.extra_inputs["lexicon"])
    fn_args.model_properties["words"] = b" ".join(lexicon.as_numpy_iterator()).decode()
    tf.io.gfile.makedirs(fn_args.serving_model_dir)
