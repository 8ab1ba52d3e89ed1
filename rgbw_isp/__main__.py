from rgbw_isp.cli import main

main()
