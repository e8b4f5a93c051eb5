import os
import subprocess
import sys

import pytest

from steplog.records.redact import REDACTED, Redactor

SECRET = "q7Zr2mKx9Lp4"


@pytest.mark.parametrize(
    "key",
    [
        *("token", "hf_token", "hubToken", "HF_TOKEN", "my_service_token", "api_key", "apiKey"),
        *("wandb_key", "db.password", "aws_secret_access_key", "client-secret", "Authorization"),
        *("api_key_prod", "HF_TOKEN_WRITE", "anthropic_key", "db_pass", "key"),
    ],
)
def test_a_secret_is_known_by_its_key(key):
    assert Redactor({}).tree({"a": [{key: SECRET}]}) == {"a": [{key: REDACTED}]}


@pytest.mark.parametrize(
    "key", ["pass", "pwd", "smtp_pass", "db.pw", "password_db", "mlflow_tracking_token", "token_hf"]
)
def test_a_password_need_not_look_random(key):
    assert Redactor({}).tree({key: "Summer-24!"}) == {key: REDACTED}


HEX = "3f9a1c7be02d4f68a5c1b7e9d0432f6a8b1c5d7e"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Command '['wandb', 'login', '--key', '%s']' returned 1", HEX),
        ("Command '['wandb', 'login', '--relogin', '%s']' returned 1", HEX),
        ("Command '['mysql', '--password', '%s', 'db']' returned 1", "Summer 24!"),
        ("connect(password=b'%s')", "summer"),
        ("{'Authorization': b'%s'}", "Basic dXNlcjpT"),
        ("postgresql://u:%s@h/db", "p@ss/w0rd"),
        ("git+https://u:%s@example.org/repo.git@v1", "p@ss"),
        ("Authorization: %s", f"Token {HEX}"),
        ("wandb login %s", HEX),
        ("token=%s more", "a" * 300),
        ("+db={user:a,password:%s}", "x"),
        ("{password: %s}", "Summer24"),
        ("--cfg-options db.password %s", "x"),
        ("use_auth_token: %s", "api_org_QWERTYuiop"),
        ("https://api.telegram.org/bot%s/sendMessage", "123456789:AAHdqTcvCH1vGWJxfSeofSAs0K5PALD"),
    ],
)
def test_only_the_secret_is_taken_from_a_text(template, secret):
    assert Redactor({}).text(template % secret) == template % REDACTED


@pytest.mark.parametrize(
    ("words", "secret"),
    [(["db.password", "%s"], "x"), (["+db={user:a,password:%s}"], "x"), (["login", "%s"], HEX)],
)
def test_only_the_secret_is_taken_from_arguments(words, secret):
    given, hidden = ([word.replace("%s", s) for word in words] for s in (secret, REDACTED))
    assert Redactor({}).command(given) == hidden


def test_what_only_looks_like_a_secret_is_kept():
    config = {
        "num_tokens": 5,
        "max_tokens": "4k",
        "eos_token": "</s>",
        "pad_token": "PAD",
        "tool_token": "<tool>",
        "pad_token_id": 0,
        "tokenizer": "gpt2",
        "use_auth_token": True,
        "hub_token": None,
        "key": "loss",
        "data_key": "imagenet21k_train_v2",
        "model_key": "LlamaForCausalLM",
        "instance_token": "sks",
        "response_token": "### Response",
        "forward_pass": "fused",
        "num_passes": 3,
        "pass": 2,
        "pwd": "/home/me/work",
        "job": {"pwd": "C:\\work", "password_file": "secrets.txt", "use_auth_token": "yes"},
        "code": "if self.password is None: ids = {token: i for i in x}; f'{token:>9}'; pass=2",
        "columns": "['password', 'username']",
        "prompt": "Predict the next token: {text}. The secret: none of it",
        "source": 'token = int("x")',
        "store": "abfss://imagenet-training-data@account.example.org/x",
        "flags": ["--no-auth", "data/train.txt", "--use_auth_token", "train.yaml"],
        "metric_key": "val/loss",
        "commit": "0123456789abcdef0123456789abcdef01234567",
        "model": "hf_bert_base",
        "task": "sk-learn-baseline-with-a-long-name",
        "url": "https://example.org:8080/a?b=c@d",
        "remote": "git@example.org:a/b.git",
        "arguments": ["--eos_token", "END", "--use_token", "--lr=1", "a=b=c"],
    }
    assert Redactor({}).tree(config) == config


@pytest.mark.parametrize(
    "template",
    [
        "hf_{0}{0}",
        "use sk-proj-{0}{0} here",
        "ghp_{0}{0}",
        "python x.py --lr 1 --token {0} --api-key {0}",
        "postgres://me:a/{0}@example.org/db",
        "api_key: {0}",
        "postgres://me:{0}@example.org/db",
        "https://{0}{0}@example.org/repo.git",
        "https://example.org/data?a=1&access_token={0}&b=2",
        "https://example.org/data?X-Amz-Signature={0}",
        "https://hooks.slack.com/services/T0/B0/{0}",
        "Authorization: Bearer {0}",
        "Authorization: Basic {0}",
        "login(password='{0} more')",
        '{{"api_key": "{0}"}}',
        "-----BEGIN RSA PRIVATE KEY-----\n{0}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_known_by_its_shape(template):
    cleaned = Redactor({}).text(template.format(SECRET))
    assert SECRET not in cleaned
    assert Redactor({}).text(cleaned) == cleaned


@pytest.mark.parametrize(
    "config",
    [
        {"wandb": {"key": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b" + SECRET}},
        {"auth": ["me", SECRET]},
        {"token": [SECRET]},
        {"tokens": {"wandb": SECRET}},
        {"headers": [["X-Api-Key", SECRET]]},
        {"opts": ["--opts", "api_key", SECRET]},
    ],
)
def test_a_secret_is_known_by_what_holds_it(config):
    assert SECRET not in str(Redactor({}).tree(config))


def test_a_name_beside_a_secret_is_not_hunted_elsewhere():
    config = {"credentials": {"user": "some.body"}, "data": "/home/some.body/train"}
    assert Redactor({}).tree(config) == config | {"credentials": {"user": REDACTED}}


def test_a_command_line_keeps_all_but_its_secrets():
    words = ["a.py", "--token", "abc", "--api-key=d e", "+hub.token=f", "--lr", "0.1"]
    hidden = ["a.py", "--token", REDACTED, f"--api-key={REDACTED}", f"+hub.token={REDACTED}"]
    assert Redactor({}).command(words) == [*hidden, "--lr", "0.1"]


def test_a_secret_that_was_met_once_is_known_anywhere():
    redactor = Redactor({"WANDB_API_KEY": "0123456789abcdef", "HOME": "/home/someone"})
    assert redactor.tree({"copy": SECRET, "password": SECRET})["copy"] == REDACTED
    assert redactor.text("0123456789abcdef /home/someone") == f"{REDACTED} /home/someone"


def test_a_secret_that_was_taught_is_known_whatever_it_looks_like():
    redactor = Redactor({})
    for secret in ("/topic", ""):
        redactor.learn(secret)
    assert redactor.text("POST /topic failed") == f"POST {REDACTED} failed"


def test_no_file_and_no_output_of_a_real_run_holds_a_secret(tmp_path):
    (tmp_path / "train.py").write_text(
        "import sys, steplog, omegaconf\n"
        "url = 'https://me:' + 'in0the0url' + '@example.org'\n"
        "config = omegaconf.OmegaConf.create({'login': '${oc.env:MY_TOKEN}', 'url': url})\n"
        "with steplog.init(name='r', config=config, sinks=['tensorboard']) as run:\n"
        "    run.alert(config.login)\n"
        "    raise ValueError(f'{sys.argv[2]} {config.login} {url}')\n"
    )
    arguments = [sys.executable, "train.py", "--token", "on0the0line"]
    environment = os.environ | {"MY_TOKEN": "in0the0environment"}
    subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, check=False)
    written = b"".join(p.read_bytes() for p in (tmp_path / "runs").rglob("*") if p.is_file())
    assert b"ValueError: [redacted] [redacted] https://me:[redacted]@example.org" in written
    assert b"0the0" not in written
