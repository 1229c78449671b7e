script: Cyrillic
letters: абвгґдеєжзиіїйклмнопрстуфхцчшщьюя
joiners: "'’ʼ"  # the apostrophe, in the three ways that it is typed
max_tokens_per_letter: 0.75
pairs:
  - [їду, іду]
  - [мій, міи]
  - [дим, дім]
  - [є, е]
  - [ґрати, грати]
  - text: з'ява
    other: зява
    problem: the apostrophe is dropped (з'ява, зява)
    remedy: Choose a tokenizer that keeps it.
hazards:
  - test: unknown
    text: п’ять
    other: п'ять
    fails: false
    problem: the apostrophe ’ (U+2019) becomes an unknown token
    remedy: Replace it with ' before text reaches the tokenizer.
  - test: unknown
    text: пʼять
    other: п'ять
    fails: false
    problem: the apostrophe ʼ (U+02BC) becomes an unknown token
    remedy: Replace it with ' before text reaches the tokenizer.
  - test: unknown
    text: "міи\u0306 і\u0308жак"
    other: мій їжак
    fails: false
    problem: й and ї in NFD input become unknown tokens
    remedy: Apply NFC to text before it reaches the tokenizer.
look_alikes:
  latin: aceopxykiïABCEHKMOPTXYIÏ
  own: асеорхукіїАВСЕНКМОРТХУІЇ
probes:
  - увімкни лампу біля дивана
  - зроби тепліше в їдальні
  - Котра зараз година?
  - вимкни світло на ґанку, я їду
  - turn off the porch light
  - знайди мій iPhone
  - постав таймер на п'ять хвилин
  - чи є хтось у під’їзді
  - вимкни lamp_hall_2
  - перевір звʼязок із 192.168.0.7
  - розбуди мене о 18:30
  - відкрий nas.local
