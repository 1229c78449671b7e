script: Cyrillic
letters: абвгдеёжзийклмнопрстуфхцчшщъыьэюя
max_tokens_per_letter: 0.75
pairs:
  - [мой, мои]
  - {text: всё, other: все, fails: false}  # Russian writers often leave the dots out too
hazards:
  - test: unknown
    text: "мои\u0306 е\u0308ж"
    other: мой ёж
    fails: false
    problem: й and ё in NFD input become unknown tokens
    remedy: Apply NFC to text before it reaches the tokenizer.
look_alikes:
  latin: aceopxykëABCEHKMOPTXYË
  own: асеорхукёАВСЕНКМОРТХУЁ
probes:
  - зажги лампу у дивана
  - сделай потеплее в детской
  - Который сейчас час?
  - выключи всё, кроме моего ночника
  - turn off the porch light
  - найди мой iPhone
  - поставь джаз в Spotify на Яндекс Станции
  - перезагрузи Wi-Fi-роутер
  - отключи lamp_hall_2
  - проверь связь с 192.168.0.7
  - разбуди меня в 18:30
  - открой nas.local
