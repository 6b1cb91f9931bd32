"""The 256 words of pairing codes: common, concrete and easy to spell."""

_LISTING = """
acorn actor album amber anchor angle apple apron arrow atlas autumn badge bagel bamboo banjo barley
basket beacon beetle bench berry biscuit blanket blossom bottle branch breeze brick bridge bronze
bubble bucket butter cabin cactus camel candle canoe canyon carpet carrot castle cedar cello chalk
cherry chimney cinema circus cliff cloud clover cobalt coffee comet copper coral cotton cradle
crayon cricket crystal daisy dancer denim desert diamond dinner doctor dolphin donkey dragon drum
eagle earth echo elbow ember engine fabric falcon feather fence ferry fiddle finch flame flute
forest fossil fountain frost galaxy garden garlic gecko ginger giraffe glacier globe glove goose
granite grape guitar hammer hazel helmet heron hockey honey horizon hotel igloo indigo insect iris
island ivory jacket jaguar jasmine jelly jigsaw journal jungle kayak kettle kitten kiwi koala
ladder lagoon lantern laptop lemon lentil library lilac linen lizard lobster lotus magnet mango
maple marble meadow melon mirror mitten monkey mosaic muffin museum mustard napkin nectar needle
nickel noodle novel nutmeg oasis ocean olive onion opera orange orbit orchid otter oven oyster
paddle panda paper parrot peach pebble pencil pepper piano pigeon pillow pilot planet pocket pony
pretzel pumpkin puzzle quartz quilt rabbit radio rainbow raisin raven ribbon river robin rocket
ruby saddle salad salmon sandal scarf shadow shovel silver sketch spider sponge spoon spruce statue
sugar summit sunset swan table temple thunder ticket tiger timber toast tomato torch tractor
trumpet tulip tunnel turtle umbrella unicorn valley vanilla velvet village violin volcano waffle
wagon walnut whale willow window winter wizard yacht yellow zebra zipper
"""

WORDS = tuple(_LISTING.split())
