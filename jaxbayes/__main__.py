"""The command line."""

import argparse


def main() -> None:
    parser = argparse.ArgumentParser(prog="jaxbayes", description="The Bayes classifier for JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "compare the optimal classifier with naive Bayes; writes two PNGs in this folder"
    commands.add_parser("demo", help=summary, description=summary)
    parser.parse_args()

    from jaxbayes import demo  # here, so that --help need not wait for Matplotlib

    demo.run()


if __name__ == "__main__":
    main()
