import pytest

from classad.formats.files import parse_ads
from classad.formats.old import write_old
from matchmaker.secrets import Secrets, may_hold_secret


def cleaned(text, **settings):
    ads, secrets = list(parse_ads(text, "<test>", "old")), Secrets()
    secrets.note_ads(ads)
    for setting in settings.items():
        secrets.note_setting(*setting)
    shown = [*map(write_old, secrets.ads(ads)), *(secrets.setting(*each) for each in settings.items())]
    return "\n".join(shown), secrets


@pytest.mark.parametrize(
    "line",
    [
        'ClaimId = "<10.0.0.1:9618>#17#1#CANARY"',
        'Note = "lost <10.0.0.1:9618>#17#1#[Crypto=AES;]CANARY today"',
        'Environment = "A=CANARY"',
        'PreEnvironment = strcat("A=", "CANARY")',
        'WANDB_API_KEY = "CANARY"',
        's3accesskey = "CANARY"',
        'Service = [ Host = "h"; Inner = { [ Password = "CANARY" ] } ]',
        'TransferInput = "a, https://alice:CANARY@example.org/a, https://CANARY@example.org"',
        'TransferInput = "https://alice:CAN/CANARY@example.org/a"',
        'TransferInput = "https://example.org/a?x=1&X-Amz-Signature=CANARY&authz=CANARY"',
        "Arguments = \"-v --api-key CANARY --password='a CANARY' DB_PASS=CANARY\"",
        "Arguments = \"-H 'Authorization: Bearer CANARY'\"",
        r'Arguments = "{\"token\": \"CANARY\"}"',
        'Anything = "eyJhbGci.eyJzdWIi.CANARY"',
    ],
)
def test_a_secret_is_left_out_and_named(line):
    text, secrets = cleaned(line)
    assert "CANARY" not in text
    assert may_hold_secret(f"Cpus = 1\n{line}") == [line]
    assert secrets.left_out and not secrets.kept


@pytest.mark.parametrize(
    "line",
    [
        'Conda_Env = "torch2"',
        "HasSciTokens = true",
        "KeyboardIdle = 5",
        'AssignedTokens = "t0,t1"',
        'ConcurrencyLimits = "token:2"',
        'ContainerImage = "docker://ubuntu@sha256:abc"',
        'TransferInput = "https://example.org:8443/a@b"',
        'Arguments = "-n 5 --seed=3"',
    ],
)
def test_what_is_no_secret_stays(line):
    text, secrets = cleaned(line)
    assert text.strip() == line
    assert not secrets.left_out and not secrets.kept


def test_what_an_expression_reads_is_kept_and_named():
    ads = 'Key = "a"\nToken = "b"\nOtherKey = "CANARY"\n\nRequirements = TARGET.Key == "a"\n'
    text, secrets = cleaned(ads, START='MY.Token == "b"')
    assert 'Key = "a"' in text and 'Token = "b"' in text and "CANARY" not in text
    assert secrets.kept == {"Key", "Token"}
    assert "Key, Token" in secrets.warning()


def test_a_nested_ad_that_is_read_keeps_only_the_secrets_that_are():
    text, _ = cleaned('S = [ Host = "h"; Password = "CANARY" ]\nRank = S.Host == "h"')
    assert 'Host = "h"' in text and "CANARY" not in text


def test_an_environment_still_asks_the_same_of_a_match():
    text, _ = cleaned('Environment = "A=CANARY B=$$(Scratch)"')
    assert text.strip() == 'Environment = "$$(Scratch)"'


@pytest.mark.parametrize(
    "transform",
    [
        'SET Environment "LICENSE=CANARY"',
        'NAME x\nEVALSET Environment strcat(Environment, " PW=$(DB_PASSWORD) A=CANARY")\nSET Site "here"',
        '[ set_Environment = "A=CANARY;B=2"; set_Site = "here" ]',
        'COPY Environment OrigEnvironment\nDELETE Environment\nSET Url "https://u:$(DB_PASSWORD)@h"',
        'my_token = CANARY\nSET Arguments "--key=CANARY"',
    ],
)
def test_transforms_and_the_macros_that_only_secrets_use(transform):
    text, secrets = cleaned('Environment = "A=CANARY"', JOB_TRANSFORM_x=transform, DB_PASSWORD="CANARY")
    assert "CANARY" not in text and not secrets.kept
    assert ('"here"' in text) == ('"here"' in transform)


def test_a_setting_that_policy_uses_is_kept():
    text, secrets = cleaned(
        "A = 1",
        SITE_KEY='"k"',
        START="TARGET.Site == $(SITE_KEY)",
        SUBMIT_REQUIREMENT_token='Owner != "x"',
        TOKEN_LIMIT="5",
        STARTD_ATTRS="MyToken",
        MyToken='"CANARY"',
    )
    assert '"k"' in text and 'Owner != "x"' in text and "5" in text and "CANARY" not in text
    assert secrets.kept == {"SITE_KEY"}
