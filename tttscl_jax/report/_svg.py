"""A picture as SVG that needs no style sheet, script or font file."""

from xml.etree import ElementTree

from tttscl_jax.report._shapes import Curve, Picture, Text, printable


def svg(picture: Picture) -> str:
    width, height = f"{picture.width:.0f}", f"{picture.height:.0f}"
    root = ElementTree.Element(
        "svg",
        {"font-family": "Helvetica, Arial, sans-serif", "stroke-linejoin": "round", "aria-label": "The causal graph"},
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
    )
    ElementTree.SubElement(root, "rect", width=width, height=height, fill="#ffffff")
    for part in picture.parts:
        group = ElementTree.SubElement(root, "g", part.attributes)
        group.tail = "\n"
        if part.title:
            ElementTree.SubElement(group, "title").text = printable(part.title)
        group.extend(_curve(shape) if isinstance(shape, Curve) else _text(shape) for shape in part.shapes)
    return ElementTree.tostring(root, "unicode") + "\n"


def _curve(curve: Curve) -> ElementTree.Element:
    start, *rest = (f"{x:.1f} {y:.1f}" for x, y in curve.points)
    style = {"fill": curve.fill or "none", "stroke": curve.stroke or "none", "stroke-width": f"{curve.width:.1f}"}
    if curve.dashes:
        style["stroke-dasharray"] = " ".join(f"{length:g}" for length in curve.dashes)
    return ElementTree.Element("path", style, d=f"M{start}C{' '.join(rest)}")


def _text(text: Text) -> ElementTree.Element:
    style = {"font-size": f"{text.size:g}", "text-anchor": "middle" if text.is_centred else "start"}
    element = ElementTree.Element("text", style, x=f"{text.x:.1f}", y=f"{text.y:.1f}", fill=text.colour)
    element.text = text.text
    return element
